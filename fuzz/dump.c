/* Minidumps and cores, and the walks of their threads. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    enum { MOST_THREADS = 4 };
    usp_target *target;
    usp_error error;
    usp_target_options options = {.size = sizeof options, .provider = provide_nothing};
    if (usp_target_open_dump_bytes("input", bytes, size, &options, &target, &error) != USP_OK) {
        REQUIRE(strncmp(error.message, "input: ", 7) == 0);
        return 0;
    }
    for (uint32_t i = 0; i < MOST_THREADS; i++) {
        usp_registers registers;
        usp_walk_options walk = {.size = sizeof walk};
        if (usp_target_thread_start(target, i, &registers, &walk) == USP_OK)
            walk_every_way(usp_target_space(target), &registers, walk);
    }
    usp_target_close(target);
    return 0;
}
