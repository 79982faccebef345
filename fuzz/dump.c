/* Minidumps and cores, and the walks of their threads. */
#include "harness.h"

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
    return mutate_in_place(bytes, size, capacity, seed);
}

static void touch_module(const usp_module_info *info) {
    const char *texts[] = {info->path, info->name, info->code_id, info->debug_id, info->debug_file};
    for (size_t i = 0; i < USP_COUNT(texts); i++)
        REQUIRE(texts[i] && (touch(texts[i]), true));
}

static void describe(const usp_target *target) {
    usp_target_info info = {.size = sizeof info};
    usp_target_describe(target, &info);
    REQUIRE(info.thread_count && info.crashed_thread < (int64_t)info.thread_count);
    touch(info.crash_reason);
    usp_module_info module = {.size = sizeof module};
    for (uint32_t i = 0; i < info.module_count; i++) {
        usp_module_describe(usp_target_module(target, i), &module);
        touch_module(&module);
    }
    for (uint32_t i = 0; usp_target_unloaded_module(target, i, &module) == USP_OK; i++)
        touch_module(&module);
    for (uint32_t i = 0; i < info.warning_count; i++)
        REQUIRE(*usp_target_warning(target, i));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    enum { MOST_THREADS = 3 };
    usp_target *target;
    usp_error error;
    usp_target_options options = {.size = sizeof options, .provider = provide_nothing};
    if (!succeeded(usp_target_open_dump_bytes("input", bytes, size, &options, &target, &error),
                   &error)) {
        REQUIRE(strncmp(error.message, "input: ", 7) == 0);
        return 0;
    }
    describe(target);
    touch_details(target);
    usp_thread_info thread = {.size = sizeof thread};
    for (uint32_t i = 0; i < MOST_THREADS && usp_target_thread(target, i, &thread) == USP_OK; i++) {
        usp_registers registers;
        usp_walk_options walk = {.size = sizeof walk};
        touch(thread.name);
        if (usp_target_thread_start(target, i, &registers, &walk) == USP_OK)
            walk_every_way(usp_target_space(target), &registers, walk);
        else
            REQUIRE(*thread.problem);
    }
    usp_target_close(target);
    return 0;
}
