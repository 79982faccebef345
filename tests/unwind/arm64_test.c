/* What arm64 adds to a walk: the link register, signed returns, and frames without a known sp. */
#include "support/test.h"

#include <stdio.h>

enum {
    CODE = 0x10000,
    LEAF = CODE,
    TOP_RECORD = CODE + 0x100, /* cfa = sp + 64, with a signed record at the frame's bottom */
    SCALABLE = CODE + 0x200,   /* cfa = sp + 16 + 8 * vg */
    ROOT = CODE + 0x300,
    CHAINED = CODE + 0x400, /* Frame pointers only. */
    SIGRETURN = 0x30000,    /* In no module, as in a vDSO without tables. */
    TABLE = 0x20000,
    STACK = 0x70000,
    RETURN = 0x10
};
#define SIGNED(address) ((address) | (uint64_t)0x2b << 48)

static const char table[] =
    "\x10\0\0\0\0\0\0\0\1zR\0\4\x78\x1e\1\3\x0c\x1f\0"
    "\x0d\0\0\0\x18\0\0\0\0\0\1\0\0\1\0\0\0"
    "\x14\0\0\0\x29\0\0\0\0\1\1\0\0\1\0\0\0\x2d\x0e\x40\x9d\x08\x9e\x07"
    "\x19\0\0\0\x41\0\0\0\0\2\1\0\0\1\0\0\0\x0f\x08\x8f\x10\x92\x2e\0\x38\x1e\x22\x9e\x01"
    "\x0f\0\0\0\x5e\0\0\0\0\3\1\0\0\1\0\0\0\x07\x1e";

static size_t read_memory(void *context, uint64_t address, void *buffer, size_t size) {
    (void)context;
    static const uint32_t trampoline[8] = {0, 0, 0xd2801168, 0xd4000001};
    uint64_t offset = address - (address < SIGRETURN - 8 ? TABLE : SIGRETURN - 8);
    size_t limit = address < SIGRETURN - 8 ? sizeof table - 1 : sizeof trampoline;
    if (offset >= limit)
        return 0;
    size = size < limit - offset ? size : (size_t)(limit - offset);
    memcpy(buffer, (address < SIGRETURN - 8 ? table : (const char *)trampoline) + offset, size);
    return size;
}

/* Each frame as "pc:sp", from a cursor; a backtrace must have the same pcs. */
static const char *walk(uint64_t pc, uint64_t lr, uint64_t fp, const uint64_t *stack, size_t size) {
    static char text[256];
    usp_space *space;
    usp_space_options described = {
        .size = sizeof described, .cpu = USP_CPU_ARM64, .read = read_memory};
    assert_ok(usp_space_create(&described, &space, &error));
    usp_runtime_code tables = {sizeof tables, USP_RUNTIME_EH_FRAME, CODE, 0x400, "",
                               TABLE,         sizeof table - 1};
    usp_runtime_code chained = {sizeof chained, USP_RUNTIME_FRAME_POINTER, CHAINED, 0x100};
    assert_ok(usp_space_add_runtime_code(space, &tables, &error));
    assert_ok(usp_space_add_runtime_code(space, &chained, &error));
    usp_registers registers;
    usp_registers_init(&registers, USP_CPU_ARM64);
    usp_registers_set_frame(&registers, pc, STACK, fp);
    usp_registers_set(&registers, USP_ARM64_LR, lr);
    usp_registers_set(&registers, USP_ARM64_VG, 4);
    usp_walk_options options = {sizeof options, USP_WALK_NO_SCAN, stack, STACK, size};
    usp_cursor cursor;
    usp_cursor_init(&cursor, space, &registers, &options);
    usp_frame frames[8];
    size_t count = 0;
    usp_stop_reason reason = USP_STOP_NONE;
    for (; !reason && count < 8; reason = usp_cursor_step(&cursor))
        usp_cursor_frame(&cursor, &frames[count++]);
    uint64_t pcs[8];
    assert_int_equal(usp_walk(space, &registers, &options, pcs, 8, NULL), count);
    int length = 0;
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(pcs[i], frames[i].pc);
        length += sprintf(text + length, "%llx:%u%s ", (unsigned long long)(pcs[i] - CODE),
                          (unsigned)(frames[i].sp - STACK),
                          frames[i].flags & USP_FRAME_SP_ESTIMATED ? "?" : "");
    }
    (void)sprintf(text + length, "%s", usp_stop_reason_name(reason));
    usp_space_destroy(space);
    return text;
}

TEST(a_leaf_returns_through_the_link_register) {
    const uint64_t stack[16] = {0, SIGNED(TOP_RECORD + RETURN), [9] = SIGNED(ROOT + RETURN)};
    assert_string_equal(walk(LEAF + 4, TOP_RECORD + RETURN, 0, stack, sizeof stack),
                        "4:0 110:0 110:64 310:128 complete");
}

TEST(a_frame_record_gives_back_the_sp_that_the_chain_lost) {
    const uint64_t stack[16] = {STACK + 48,
                                SIGNED(TOP_RECORD + RETURN), [7] = SIGNED(ROOT + RETURN)};
    assert_string_equal(walk(CHAINED + 8, 0, STACK, stack, sizeof stack),
                        "408:0 110:16? 310:112 complete");
}

TEST(a_frame_grows_with_the_vector_length) {
    const uint64_t stack[24] = {0,
                                TOP_RECORD + RETURN, [9] = SCALABLE + RETURN, [21] = ROOT + RETURN};
    assert_string_equal(walk(TOP_RECORD + 8, 0, 0, stack, sizeof stack),
                        "108:0 110:64 210:128 310:176 complete");
}

TEST(a_signal_frame_needs_no_table) {
    enum { X0 = 312 / 8 };
    const uint64_t stack[128] = {
        [X0 + 30] = ROOT + RETURN, [X0 + 31] = STACK + 1000, [X0 + 32] = LEAF + 8};
    assert_string_equal(walk(LEAF, SIGRETURN, 0, stack, sizeof stack),
                        "0:0 20000:0 8:1000 310:1000 complete");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_leaf_returns_through_the_link_register),
        cmocka_unit_test(a_frame_record_gives_back_the_sp_that_the_chain_lost),
        cmocka_unit_test(a_frame_grows_with_the_vector_length),
        cmocka_unit_test(a_signal_frame_needs_no_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
