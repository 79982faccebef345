#include "harness.h"

enum { DEEPEST = 80 };

usp_space *small_space(usp_space_options options) {
    options.size = sizeof options;
    options.cache_bytes = 1;
    options.provider = options.provider ? options.provider : provide_nothing;
    usp_space *space;
    REQUIRE(usp_space_create(&options, &space, NULL) == USP_OK);
    return space;
}

void walk_every_way(usp_space *space, const usp_registers *registers, usp_walk_options options) {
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
    usp_trail *trail = options.trail, *own = NULL;
    REQUIRE(trail || usp_trail_create(1024, &own, NULL) == USP_OK);
    for (int round = 0; round < 4; round++) {
        /* Walks that want no trusts take a loop of their own. */
        options.trusts = round % 3 ? trusts : NULL;
        options.trail = !round ? NULL : trail ? trail : own;
        REQUIRE(usp_walk(space, registers, &options, pcs, DEEPEST, &stop) == count);
        REQUIRE(stop.reason == (reason ? reason : USP_STOP_FRAME_LIMIT));
        for (size_t i = 0; i < count; i++)
            REQUIRE(pcs[i] == frames[i].pc && (!options.trusts || trusts[i] == frames[i].trust));
    }
    usp_trail_destroy(own);
    char text[200];
    REQUIRE(usp_stop_describe(space, &stop, text, sizeof text) > 0);
}

void walk_through(usp_space *space, const uint64_t *addresses, size_t count, uint32_t flags) {
    enum { STACK = 0x100000, WORDS = 48 };
    size_t word = usp_space_cpu(space) == USP_CPU_X86 ? 4 : 8;
    if (!count)
        return;
    uint8_t *stack = malloc(WORDS * word); /* Of the exact size, so that a stray read is caught. */
    REQUIRE(stack);
    for (size_t i = 0; i < WORDS; i++) {
        uint64_t value = i % 5 ? addresses[i % count] : STACK + word * (i + 5);
        memcpy(stack + i * word, &value, word);
    }
    usp_registers registers;
    usp_registers_init(&registers, usp_space_cpu(space));
    usp_registers_set_frame(&registers, addresses[count / 2], STACK, STACK + 5 * word);
    walk_every_way(space, &registers,
                   (usp_walk_options){sizeof(usp_walk_options), flags | USP_WALK_MAY_BLOCK, stack,
                                      STACK, WORDS * word});
    free(stack);
}
