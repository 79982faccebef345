#include "targets/runtimes.h"

#include "base/sized.h"
#include "base/text.h"

#include <inttypes.h>

bool usp_target_find_runtimes(usp_target *target) {
    if (target->options.flags & USP_TARGET_NATIVE_ONLY)
        return true;
    if (!(target->runtimes = usp_runtimes_create(target->space, target->space->memory)))
        return false;
    usp_runtimes_find(target->runtimes,
                      usp_target_module(target, (uint32_t)target->details.main_module));
    usp_runtimes_serve_walks(target->runtimes);
    const usp_runtime *interpreter = usp_runtimes_interpreter(target->runtimes);
    if (interpreter && interpreter->problem)
        usp_target_warn(target, "%s, so its stacks have only native frames", interpreter->problem);
    return true;
}

typedef struct {
    usp_target *target;
    const usp_memory *memory;
    uint64_t room; /* In a damaged core, any number of them can share one large stack. */
    bool has_memory;
} goroutine_list;

static bool add_goroutine(void *context, const usp_goroutine *goroutine) {
    goroutine_list *list = context;
    usp_target *target = list->target;
    char name[64];
    usp_text text = usp_text_in(name, sizeof name);
    usp_text_add(&text, "goroutine %" PRIu64 " [%s]", goroutine->id, goroutine->state);
    uint64_t sp = goroutine->registers.value[target->space->arch->sp];
    size_t size = (size_t)usp_memory_readable(list->memory, sp,
                                              usp_min(goroutine->stack_end - sp, list->room));
    list->room -= size;
    uint8_t *copy = usp_arena_alloc(&target->arena, size + 1, 1);
    usp_thread thread = {goroutine->id,
                         usp_arena_string(&target->arena, name),
                         .registers = goroutine->registers,
                         .stack = {copy, copy ? usp_memory_read(list->memory, sp, copy, size) : 0},
                         .stack_address = sp,
                         .details = {.flags = USP_THREAD_IS_GOROUTINE}};
    thread.stack_is_cut = thread.stack.size < goroutine->stack_end - sp;
    return list->has_memory = copy && thread.name && usp_target_add_thread(target, &thread);
}

bool usp_target_add_goroutines(usp_target *target, const usp_memory *memory) {
    enum { MOST_BYTES = 1 << 30 };
    if (!(target->options.flags & USP_TARGET_GOROUTINES))
        return true;
    usp_runtime *go = usp_runtimes_switcher(target->runtimes);
    uint64_t stored = target->file.bytes.size + target->contents.bytes.size;
    goroutine_list list = {target, memory, stored ? usp_min(stored, MOST_BYTES) : MOST_BYTES, true};
    if (!go)
        usp_target_warn(target, "no goroutines: the program was not built by Go 1.18 or later");
    else if (!go->ops->each_goroutine(go, memory, add_goroutine, &list) && list.has_memory)
        usp_target_warn(target, "no goroutines: their list was not found");
    return list.has_memory;
}

bool usp_target_keep_script(usp_target *target, uint32_t index, usp_script_stack *script) {
    usp_registers registers;
    usp_walk_options options = {.size = sizeof options};
    usp_native_stack native = {0};
    bool has_memory = !script->frames.count ||
                      usp_target_thread_start(target, index, &registers, &options) != USP_OK ||
                      usp_walk_native(target->space, &registers, &options, &native);
    usp_place_script_stack(usp_runtimes_interpreter(target->runtimes), &native, script);
    has_memory = has_memory && usp_publish_script_stack(script, &native, &target->arena,
                                                        &target->threads.items[index].interpreted);
    usp_free(native.frames.items);
    usp_script_stack_free(script);
    return has_memory;
}

/* A damaged core can give each of its threads the same long list of frames. */
static bool read_scripts(usp_target *target, usp_runtime *interpreter) {
    enum { MOST_THREADS = 8192, MOST_FRAMES = 1 << 21, MOST_PROBLEMS = 16 };
    size_t frames = 0, problems = 0;
    for (uint32_t i = 0; i < target->threads.count; i++) {
        usp_thread *thread = &target->threads.items[i];
        usp_registers registers;
        usp_walk_options options = {.size = sizeof options};
        if (usp_target_thread_start(target, i, &registers, &options) != USP_OK)
            continue;
        if (i >= MOST_THREADS || frames > MOST_FRAMES || problems > MOST_PROBLEMS) {
            thread->interpreted.problem = "the core is past the limit on interpreted frames";
            continue;
        }
        usp_runtime_thread which =
            usp_runtime_thread_of(target->space->arch, thread->id, &registers, &options);
        usp_script_stack script = {0};
        bool has_memory =
            usp_read_script_stack(interpreter, &target->space->memory, &which, &script);
        frames += script.frames.count;
        problems += script.problem != NULL;
        if (!usp_target_keep_script(target, i, &script) || !has_memory)
            return false;
    }
    return true;
}

bool usp_target_read_runtimes(usp_target *target, const usp_file_mapping *mappings, size_t count) {
    if (!usp_target_find_runtimes(target))
        return false;
    usp_runtime *interpreter = usp_runtimes_interpreter(target->runtimes);
    return !target->runtimes || (usp_target_add_generated(target, mappings, count, NULL) &&
                                 (!interpreter || read_scripts(target, interpreter)) &&
                                 usp_target_add_goroutines(target, &target->space->memory));
}

usp_status usp_target_interpreted(const usp_target *target, uint32_t index,
                                  usp_interpreted_stack *stack) {
    if (index >= target->threads.count)
        return USP_ERROR_NOT_FOUND;
    USP_SIZED_WRITE(usp_interpreted_stack, problem, stack,
                    &target->threads.items[index].interpreted);
    return USP_OK;
}
