/* The top functions, and the health of the stacks. */
#include "base/sized.h"
#include "profile/profile.h"
#include "space/module.h"

#include <stdlib.h>

static int compare_functions(const void *left, const void *right) {
    const usp_profile_function *a = left, *b = right;
    if (a->self_weight != b->self_weight)
        return a->self_weight > b->self_weight ? -1 : 1;
    if (a->self_count != b->self_count)
        return a->self_count > b->self_count ? -1 : 1;
    if (a->total_count != b->total_count)
        return a->total_count > b->total_count ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* `open` counts each function's calls on the current path, so that recursion counts once. */
static void add_up(const usp_call_tree *tree, usp_profile_function *functions, uint32_t *open) {
    uint32_t depth = 0;
    for (const usp_call *call = tree->calls; call < tree->calls + tree->count; call++) {
        while (depth > call->depth)
            open[tree->path[--depth]]--;
        tree->path[depth++] = call->function;
        usp_profile_function *function = &functions[call->function];
        function->self_count += call->self.count;
        function->self_weight += call->self.weight;
        if (!open[call->function]++) {
            function->total_count += call->total.count;
            function->total_weight += call->total.weight;
        }
    }
}

static bool list_functions(usp_profile *profile, usp_profile_summary *summary) {
    size_t count = usp_interned_count(&profile->functions);
    usp_profile_function *all = usp_arena_alloc(&profile->summary, count + 1, sizeof *all);
    uint32_t *open = usp_arena_alloc(&profile->summary, count + 1, sizeof *open);
    usp_call_tree tree;
    bool has_memory = usp_call_tree_build(profile, &tree) && all && open;
    if (has_memory)
        add_up(&tree, all, open);
    usp_call_tree_free(&tree);
    if (!has_memory)
        return false;
    for (uint32_t id = 1; id <= count; id++) {
        uint32_t module = usp_profile_function_at(profile, id)->module;
        if (!module)
            continue;
        all[id].name = usp_function_name(profile, id);
        all[id].module = usp_interned_key(&profile->texts, module);
        all[summary->function_count++] = all[id];
    }
    qsort(all, summary->function_count, sizeof *all, compare_functions);
    summary->functions = all;
    return true;
}

static const char *remedy_for(const usp_stop_place *place, const usp_module *module) {
    if (place->is_return_probe)
        return "A return probe hid the caller. Remove the uretprobe while you record.";
    if (place->reason == USP_STOP_STACK_COPY_ENDED)
        return "The copy of the stack was too short. Copy more, with `perf record --call-graph "
               "dwarf,65528`, or with `unspool record --method suspend` for any depth.";
    if (place->reason == USP_STOP_GUESSED)
        return "A frame may have been skipped in code that has no unwind tables, or whose binary "
               "was not found. Build it with tables, or put it in a search folder.";
    if (place->reason == USP_STOP_FRAME_LIMIT)
        return "The stack was deeper than the room for it. Give the walk more.";
    if (!module)
        return "No code was known to be there. Events may have been lost; if a JIT made the code, "
               "register its range.";
    if (module->info.format == USP_FORMAT_RUNTIME)
        return "The generated code kept no frame pointer. Turn that on (for Java, "
               "-XX:+PreserveFramePointer), or have the JIT publish unwind tables.";
    const usp_part *image = &module->parts[USP_FILE_IMAGE];
    if (atomic_load(&image->is_settled) && !image->file)
        return "The binary was not found, or is of another build. Put it in a search folder.";
    if (place->reason == USP_STOP_NO_UNWIND_INFO)
        return "No table covers the code. Build it with -fasynchronous-unwind-tables, or supply "
               "its debug file while the stacks are walked.";
    if (place->reason == USP_STOP_MEMORY_UNREADABLE)
        return "The way to the caller was not copied: it is on another stack, as with coroutines "
               "or an alternate signal stack, or in the red zone. Walk inside the process to "
               "reach it.";
    return "The tables lead to no caller. That is expected at the root of a fiber; "
           "otherwise `unspool check` tells whether they are at fault.";
}

static int compare_stops(const void *left, const void *right) {
    const usp_profile_stop *a = left, *b = right;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return a->reason != b->reason ? (a->reason < b->reason ? -1 : 1) : strcmp(a->module, b->module);
}

static bool list_stops(usp_profile *profile, usp_profile_summary *summary) {
    uint32_t count = usp_interned_count(&profile->stops);
    usp_profile_stop *all = usp_arena_alloc(&profile->summary, (size_t)count + 1, sizeof *all);
    if (!all)
        return false;
    for (uint32_t id = 1; id <= count; id++) {
        const usp_stop_place *place = usp_interned_key(&profile->stops, id);
        const usp_module *module =
            place->module ? usp_profile_module(profile, place->module) : NULL;
        all[id - 1] = (usp_profile_stop){
            *(uint64_t *)usp_interned_value(&profile->stops, id), place->reason,
            .module = module ? module->info.name : "",
            .remedy = place->remedy ? usp_interned_key(&profile->texts, place->remedy)
                                    : remedy_for(place, module)};
    }
    qsort(all, count, sizeof *all, compare_stops);
    summary->stops = all;
    summary->stop_count = count;
    return true;
}

static bool list_modules(usp_profile *profile, usp_profile_summary *summary) {
    uint32_t count = usp_interned_count(&profile->modules);
    usp_module **all =
        (usp_module **)usp_arena_alloc(&profile->summary, (size_t)count + 1, sizeof(usp_module *));
    for (uint32_t id = 1; all && id <= count; id++)
        all[id - 1] = usp_profile_module(profile, id);
    summary->modules = all;
    summary->module_count = count;
    return all != NULL;
}

usp_status usp_profile_summarize(usp_profile *profile, usp_profile_summary *summary,
                                 usp_error *error) {
    usp_profile_summary ours = {.count = profile->total.count,
                                .weight = profile->total.weight,
                                .complete = profile->complete};
    usp_arena_free(&profile->summary);
    if (!list_functions(profile, &ours) || !list_stops(profile, &ours) ||
        !list_modules(profile, &ours))
        return usp_fail_no_memory(error);
    USP_SIZED_WRITE(usp_profile_summary, module_count, summary, &ours);
    return USP_OK;
}
