/* An interpreter in an address space of the embedder's. */
#include "base/sized.h"
#include "runtimes/mixed.h"
#include "unwind/walker.h"

struct usp_interpreter {
    usp_runtimes *runtimes;
    usp_runtime *runtime;
    usp_native_stack native;
    usp_arena arena; /* For the last stack that was read. */
};

usp_status usp_interpreter_open(usp_space *space, usp_interpreter **result, usp_error *error) {
    usp_interpreter *made = usp_alloc(1, sizeof *made);
    *result = NULL;
    if (!made || !(made->runtimes = usp_runtimes_create(space, space->memory))) {
        usp_free(made);
        return usp_fail_no_memory(error);
    }
    usp_runtimes_find(made->runtimes, NULL);
    made->runtime = usp_runtimes_interpreter(made->runtimes);
    if (made->runtime && !made->runtime->problem) {
        *result = made;
        return USP_OK;
    }
    usp_status status = made->runtime
                            ? usp_fail(error, USP_ERROR_UNSUPPORTED, "%s", made->runtime->problem)
                            : usp_fail(error, USP_ERROR_NOT_FOUND, "no module is an interpreter");
    usp_interpreter_close(made);
    return status;
}

void usp_interpreter_close(usp_interpreter *interpreter) {
    if (!interpreter)
        return;
    usp_runtimes_destroy(interpreter->runtimes);
    usp_free(interpreter->native.frames.items);
    usp_arena_free(&interpreter->arena);
    usp_free(interpreter);
}

const char *usp_interpreter_name(const usp_interpreter *interpreter) {
    return interpreter->runtime->name;
}

usp_status usp_interpreter_read(usp_interpreter *interpreter, uint64_t thread_id,
                                const usp_registers *registers, const usp_walk_options *given,
                                usp_interpreted_stack *result, usp_error *error) {
    usp_space *space = interpreter->runtimes->space;
    usp_walk_options options;
    if (!usp_read_walk_options(&options, given))
        return usp_fail(error, USP_ERROR_ARGUMENT, "%s", usp_without_size);
    if (!usp_can_walk_from(space->arch, registers))
        return usp_fail(error, USP_ERROR_ARGUMENT, "%s", usp_without_registers);
    options.size = sizeof options;
    usp_runtime_thread thread = usp_runtime_thread_of(space->arch, thread_id, registers, &options);
    usp_script_stack stack = {0};
    usp_interpreted_stack ours;
    usp_arena_free(&interpreter->arena);
    interpreter->arena = (usp_arena){0};
    bool has_memory =
        usp_read_script_stack(interpreter->runtime, &space->memory, &thread, &stack) &&
        usp_walk_native(space, registers, &options, &interpreter->native);
    if (has_memory)
        usp_place_script_stack(interpreter->runtime, &interpreter->native, &stack);
    has_memory = has_memory &&
                 usp_publish_script_stack(&stack, &interpreter->native, &interpreter->arena, &ours);
    usp_script_stack_free(&stack);
    if (!has_memory)
        return usp_fail_no_memory(error);
    USP_SIZED_WRITE(usp_interpreted_stack, problem, result, &ours);
    return USP_OK;
}
