/* Walks its own frames by tables alone, and compares them with their return addresses. */
#include "../../support/check.h"

enum { DEPTH = 9 };
static void *callers[DEPTH];

static __attribute__((noinline)) void walk(void) {
    usp_registers registers;
    usp_self_registers(&registers);
    usp_cursor cursor;
    usp_walk_options options = {sizeof options, USP_WALK_NO_ANALYSIS | USP_WALK_NO_SCAN |
                                                    USP_WALK_NO_FRAME_POINTERS};
    CHECK(usp_cursor_init(&cursor, usp_self_space(), &registers, &options) == USP_OK);
    CHECK(usp_cursor_step(&cursor) == USP_STOP_NONE);
    for (int i = 0; i < DEPTH; i++) {
        usp_frame frame;
        CHECK(usp_cursor_step(&cursor) == USP_STOP_NONE);
        usp_cursor_frame(&cursor, &frame);
        CHECK(frame.pc == (uintptr_t)callers[i] && frame.trust == USP_TRUST_CFI);
    }
    printf("%d frames by table\n", DEPTH);
}

static __attribute__((noinline)) void descend(int level) {
    volatile char *room = __builtin_alloca((size_t)level * 24 + 1);
    callers[level] = __builtin_return_address(0);
    if (level)
        descend(level - 1);
    else
        walk();
    room[0] = 0;
}

int main(void) {
    CHECK(usp_self_init() == USP_OK);
    descend(DEPTH - 1);
    return 0;
}
