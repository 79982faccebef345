/* The readers of runtimes. The input is a binary, whose segments are all of the target's memory. */
#include "runtimes/runtime.h"
#include "harness.h"

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
    return mutate_in_place(bytes, size, capacity, seed);
}

static size_t read_image(void *context, uint64_t address, void *buffer, size_t size) {
    usp_span bytes = usp_image_bytes(context, address, size);
    if (bytes.size)
        memcpy(buffer, bytes.data, bytes.size);
    return bytes.size;
}

static void read_frames(usp_space *space, const usp_image *image) {
    usp_interpreter *interpreter;
    usp_error error;
    if (!succeeded(usp_interpreter_open(space, &interpreter, &error), &error))
        return;
    usp_registers registers;
    usp_registers_init(&registers, image->arch->cpu);
    usp_registers_set(&registers, image->arch->pc, image->entry);
    usp_registers_set(&registers, image->arch->sp, image->base);
    usp_span top = usp_image_bytes(image, image->base, 256);
    usp_walk_options options = {sizeof options, USP_WALK_NO_SCAN, top.data, image->base,
                                .stack_size = top.size};
    for (uint64_t id = 1; id <= 2; id++) {
        usp_interpreted_stack stack = {.size = sizeof stack};
        REQUIRE(usp_interpreter_read(interpreter, id, &registers, &options, &stack, NULL) ==
                USP_OK);
        REQUIRE(!stack.problem || !stack.frame_count);
        for (size_t i = 0; i < stack.frame_count; i++) {
            touch(stack.frames[i].function);
            touch(stack.frames[i].qualified_name);
            touch(stack.frames[i].file);
        }
    }
    usp_interpreter_close(interpreter);
}

static bool check_goroutine(void *context, const usp_goroutine *goroutine) {
    const usp_arch *arch = context;
    REQUIRE(*goroutine->state && goroutine->registers.value[arch->sp] < goroutine->stack_end);
    return true;
}

static void read_others(usp_space *space, const usp_image *image) {
    usp_runtimes *all = usp_runtimes_create(space, space->memory);
    REQUIRE(all);
    usp_runtimes_find(all, NULL);
    usp_runtimes_serve_walks(all);
    usp_runtime *go = usp_runtimes_switcher(all);
    if (go)
        go->ops->each_goroutine(go, &space->memory, check_goroutine, (void *)space->arch);
    for (uint64_t offset = 0; offset < 24; offset += 3) {
        usp_answer answer = {0};
        if (space->analyse_generated(all, (usp_query){image->entry + offset, offset % 2}, &answer))
            REQUIRE(!usp_is_expression(answer.rule.cfa) && answer.rule.cfa.offset >= 0);
    }
    space->analyse_generated = NULL;
    usp_runtimes_destroy(all);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static const char *const names[] = {"app", "python3.9", "python3.10", "libjvm.so"};
    usp_module *module = open_image((usp_span){bytes, size});
    usp_image_file *file = module ? usp_module_load_part(module, USP_FILE_IMAGE) : NULL;
    if (file && file->image.arch && file->image.segment_count) {
        usp_image *image = &file->image;
        usp_space *space = small_space((usp_space_options){
            .cpu = image->arch->cpu, .read = read_image, .memory_context = image});
        usp_module_info info = {.size = sizeof info,
                                .base = image->base,
                                .name = names[bytes[size - 1] % USP_COUNT(names)]};
        if (usp_space_add_module_bytes(space, &info, bytes, size, NULL) == USP_OK) {
            read_frames(space, image);
            read_others(space, image);
        }
        usp_space_destroy(space);
    }
    usp_module_release(module);
    return 0;
}
