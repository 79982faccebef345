/* What the libFuzzer harnesses share. */
#ifndef FUZZ_HARNESS_H
#define FUZZ_HARNESS_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unspool/unspool.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

enum { DEEPEST = 300 };

/* Inputs name files, which must not be looked for. */
static inline void provide_nothing(void *context, const usp_module_info *module, usp_file_kind kind,
                                   usp_request *request) {
    (void)context, (void)module, (void)kind, (void)request;
}

/* A cold cursor, and bulk walks that fill the cache, use it and follow their trail, all agree. */
static inline void walk_every_way(usp_space *space, const usp_registers *registers,
                                  usp_walk_options options) {
    usp_walk_options cold = options;
    cold.flags |= USP_WALK_NO_CACHE;
    usp_cursor cursor;
    if (usp_cursor_init(&cursor, space, registers, &cold) != USP_OK)
        return;
    usp_frame frames[DEEPEST];
    size_t count = 0;
    usp_stop_reason reason = USP_STOP_NONE;
    for (; !reason && count < DEEPEST; reason = usp_cursor_step(&cursor))
        usp_cursor_frame(&cursor, &frames[count++]);

    uint64_t pcs[DEEPEST];
    usp_trust trusts[DEEPEST];
    usp_stop stop;
    options.trusts = trusts;
    for (int round = 0; round < 5; round++) {
        if (round == 3)
            REQUIRE(usp_trail_create(1024, &options.trail, NULL) == USP_OK);
        REQUIRE(usp_walk(space, registers, &options, pcs, DEEPEST, &stop) == count);
        REQUIRE(stop.reason == (reason ? reason : USP_STOP_FRAME_LIMIT));
        for (size_t i = 0; i < count; i++)
            REQUIRE(pcs[i] == frames[i].pc && trusts[i] == frames[i].trust);
    }
    usp_trail_destroy(options.trail);
    char text[200];
    REQUIRE(usp_stop_describe(space, &stop, text, sizeof text) > 0);
}

#endif
