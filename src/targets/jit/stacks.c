/* The generated code of a process or a core. A JIT may list a million functions, so only those are
 * added that a thread's registers or stack point into. That also keeps out a map that another
 * process with the same id has left: its addresses are not in this one's code. */
#include "base/sorted.h"
#include "base/text.h"
#include "targets/jit/jit.h"
#include "targets/runtimes.h"

#include <inttypes.h>
#include <unspool/jit.h>

/* V8 maps its built-in functions a second time, near its generated code, but lists them once. */
typedef struct {
    usp_range original;
    uint64_t shift;
} second_mapping;

typedef struct {
    usp_target *target;
    USP_VECTOR(usp_range) regions; /* Code outside the modules, in order. */
    USP_VECTOR(uint64_t) pointers; /* Into those. */
    second_mapping copies[8];
    size_t copy_count;
    size_t named;
} search;

static const usp_range *region_at(const search *state, uint64_t address) {
    const usp_range *all = state->regions.items;
    size_t count = usp_count_up_to(all, state->regions.count, sizeof *all, address);
    return count && address < all[count - 1].end ? &all[count - 1] : NULL;
}

static bool note_word(search *state, uint64_t word) {
    enum { MOST_POINTERS = 1 << 22 };
    return state->pointers.count == MOST_POINTERS || !region_at(state, word) ||
           usp_vector_push(&state->pointers, word);
}

static bool note_threads(search *state) {
    enum { LARGEST_STACK = 8 << 20, MOST_BYTES = 256 << 20 };
    usp_target *target = state->target;
    const usp_arch *arch = target->space->arch;
    uint64_t left = MOST_BYTES;
    for (uint32_t i = 0; i < target->threads.count && left; i++) {
        usp_registers registers;
        usp_walk_options options = {.size = sizeof options};
        if (usp_target_thread_start(target, i, &registers, &options) != USP_OK)
            continue;
        if (!note_word(state, registers.value[arch->pc]) ||
            (usp_has_link(arch) && !note_word(state, registers.value[arch->link])))
            return false;
        usp_span stack = usp_span_clip((usp_span){options.stack, (size_t)options.stack_size},
                                       registers.value[arch->sp] - options.stack_address,
                                       usp_min(left, LARGEST_STACK));
        left -= stack.size;
        for (size_t at = 0; at + arch->word_size <= stack.size; at += arch->word_size)
            if (!note_word(state, usp_load_word(stack.data + at, arch->word_size) &
                                      target->space->address_mask))
                return false;
    }
    usp_sort_by_key(state->pointers.items, state->pointers.count, sizeof(uint64_t));
    return true;
}

/* The end counts too, since a call may be the last instruction. */
static bool is_pointed_into(const search *state, usp_range range) {
    size_t count =
        usp_count_up_to(state->pointers.items, state->pointers.count, sizeof(uint64_t), range.end);
    return count && state->pointers.items[count - 1] >= range.start;
}

static bool place_if_used(search *state, const usp_jit_code *code) {
    if (code->range.end <= code->range.start || !is_pointed_into(state, code->range) ||
        !region_at(state, code->range.start) || !region_at(state, code->range.end - 1))
        return true;
    state->named++;
    return usp_space_place_code(state->target->space, code);
}

static bool place_with_copies(void *context, const usp_jit_code *code) {
    search *state = context;
    for (const second_mapping *copy = state->copies; copy < state->copies + state->copy_count;
         copy++) {
        usp_jit_code moved = {{code->range.start + copy->shift, code->range.end + copy->shift},
                              .name = code->name};
        if (usp_range_holds(copy->original, code->range.start) && !place_if_used(state, &moved))
            return false;
    }
    return place_if_used(state, code);
}

static void note_if_copy(search *state, const usp_file_mapping *copy, const usp_file_mapping *all,
                         size_t count) {
    for (const usp_file_mapping *other = all; other < all + count; other++) {
        uint64_t into = copy->offset - other->offset, start = other->start + into;
        if (other != copy && other->protection == USP_PROTECTION_EXECUTABLE &&
            into < other->end - other->start && strcmp(other->path, copy->path) == 0) {
            state->copies[state->copy_count++] =
                (second_mapping){{start, start + (copy->end - copy->start)}, copy->start - start};
            return;
        }
    }
}

static bool list_regions(search *state, const usp_file_mapping *mappings, size_t count,
                         const char **jitdump) {
    enum { MOST_SOUGHT = 64 };
    unsigned sought = 0;
    for (size_t i = 0; i < count; i++) {
        const usp_file_mapping *mapping = &mappings[i];
        if (usp_is_jitdump(mapping->path)) {
            *jitdump = mapping->path;
            continue;
        }
        if (mapping->protection != USP_PROTECTION_EXECUTABLE || strstr(mapping->path, "[vsyscall]"))
            continue;
        usp_module *module = usp_space_module_at(state->target->space, mapping->start);
        usp_module_release(module);
        if (!module && mapping->path[0] == '/' && state->copy_count < USP_COUNT(state->copies) &&
            sought++ < MOST_SOUGHT)
            note_if_copy(state, mapping, mappings, count);
        if (!module && !usp_vector_push(&state->regions, (usp_range){mapping->start, mapping->end}))
            return false;
    }
    return true;
}

static const usp_runtime *jit_of(const usp_runtimes *all) {
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].ops->advice)
            return &all->items[i];
    return NULL;
}

static bool place_regions(search *state) {
    for (size_t i = 0; i < state->regions.count; i++) {
        usp_jit_code region = {state->regions.items[i], .name = USP_JIT_REGION};
        if (is_pointed_into(state, region.range) &&
            !usp_space_place_code(state->target->space, &region))
            return false;
    }
    return true;
}

static bool add_code(search *state, const char *perf_map, const char *jitdump) {
    usp_target *target = state->target;
    const usp_runtime *jit = jit_of(target->runtimes);
    usp_jit_visitor visitor = {place_with_copies, state};
    /* Without a runtime that is known to make it, such memory may be anything. */
    if ((jit || usp_runtimes_interpreter(target->runtimes)) && !place_regions(state))
        return false;
    if (usp_read_perf_map(perf_map, &(usp_landmark){0}, visitor, NULL) == USP_ERROR_NO_MEMORY ||
        (jitdump &&
         usp_read_jitdump(jitdump, &(usp_landmark){0}, visitor, NULL) == USP_ERROR_NO_MEMORY))
        return false;
    if (jit && !state->named)
        usp_target_warn(target, "generated code has no names. %s", jit->ops->advice);
    return true;
}

bool usp_target_add_generated(usp_target *target, const usp_file_mapping *mappings, size_t count,
                              const char *perf_map) {
    char usual[32];
    usp_text text = usp_text_in(usual, sizeof usual);
    usp_text_add(&text, "/tmp/perf-%" PRIu32 ".map", target->info.pid);
    search state = {.target = target};
    const char *jitdump = NULL;
    bool has_memory =
        list_regions(&state, mappings, count, &jitdump) &&
        (!state.regions.count || note_threads(&state)) &&
        (!state.pointers.count || add_code(&state, perf_map ? perf_map : usual, jitdump));
    usp_free(state.regions.items);
    usp_free(state.pointers.items);
    return has_memory;
}
