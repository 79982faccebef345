/* Unwind data that the compilers at hand do not write, as literal bytes. */
#include "support/test.h"

#include "formats/pe/function_table.h"

enum { BASE = 0x400000, CODE = 0x100, DATA = 0x200, MORE_DATA = 0x240 };
enum { RSP = USP_X86_64_RSP, RBX = USP_X86_64_RBX, SP = USP_ARM64_SP, LR = USP_ARM64_LR };

static uint8_t memory[0x300];
static usp_answer answer;

#define PUT(offset, ...) \
    memcpy(memory + (offset), (uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}))
#define ENTRIES(...) \
    (usp_span) { \
        (uint8_t *)(uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}) \
    }

static int clear(void **state) {
    (void)state;
    memset(memory, 0x90, sizeof memory);
    return 0;
}

static usp_lookup look_up(const usp_arch *arch, usp_span entries, usp_query query) {
    usp_segment segment = {BASE, sizeof memory, {memory, sizeof memory}, true};
    usp_image image = {.arch = arch, .base = BASE, .segments = &segment, .segment_count = 1};
    usp_arena arena = {0};
    assert_true(
        usp_function_table_add(&image, &arena, &(usp_function_table){entries, BASE, false}));
    const usp_front_end *source;
    usp_lookup result = usp_image_find_rule(&image, query, NULL, &answer, &source);
    usp_arena_free(&arena);
    return result;
}

static int32_t cfa_at(const usp_arch *arch, usp_span entries, uint32_t offset) {
    assert_int_equal(look_up(arch, entries, (usp_query){BASE + CODE + offset, false}),
                     USP_LOOKUP_FOUND);
    assert_int_equal(answer.rule.cfa.base, arch->sp);
    return answer.rule.cfa.offset;
}

static int32_t slot_of(unsigned target) {
    const usp_location *location = usp_rule_find(&answer.rule, target);
    assert_non_null(location);
    assert_int_equal(location->base, USP_CFA);
    return location->offset;
}

#define X64(entries, offset) cfa_at(&usp_arch_x86_64, entries, offset)
#define ARM64(entries, offset) cfa_at(&usp_arch_arm64, entries, offset)

TEST(chained_and_indirect_entries) {
    PUT(DATA, 0x01, 5, 2, 0, 5, 0x32, 1, 0x30);  /* push rbx; sub rsp, 32 */
    PUT(MORE_DATA, 0x21, 5, 2, 0, 5, 0x64, 6, 0, /* mov [rsp+48], rsi */
        0, 1, 0, 0, 0x20, 1, 0, 0, 0, 2, 0, 0);
    usp_span entries = ENTRIES(CODE, CODE + 0x20, DATA, CODE + 0x20, CODE + 0x40, MORE_DATA,
                               CODE + 0x40, CODE + 0x60, (MORE_DATA + 8) | 1);
    assert_int_equal(X64(entries, 0), 8);
    assert_int_equal(X64(entries, 1), 16);
    assert_int_equal(X64(entries, 0x20), 48);
    assert_null(usp_rule_find(&answer.rule, USP_X86_64_RSI));
    assert_int_equal(X64(entries, 0x25), 48);
    assert_int_equal(slot_of(USP_X86_64_RSI), 0);
    assert_int_equal(X64(entries, 0x40), 48);
    assert_int_equal(slot_of(RBX), -16);
}

TEST(far_operands_and_machine_frames) {
    PUT(DATA, 0x01, 0, 10, 0, 0, 0x79, 0x10, 0, 0x10, 0, 0, 0x35, 0x08, 0, 0x10, 0, 0, 0x11, 0x20,
        0, 0x10, 0, 0, 0x1a);
    assert_int_equal(X64(ENTRIES(CODE, CODE + 0x20, DATA), 0), 0x100030);
    assert_int_equal(answer.rule.flags, USP_RULE_SIGNAL_FRAME);
    assert_int_equal(slot_of(RBX), -0x28);
    assert_int_equal(slot_of(USP_X86_64_XMM6 + 3), -0x18);
    assert_int_equal(slot_of(USP_X86_64_RIP), -8);
    assert_int_equal(slot_of(RSP), 16);
}

TEST(version_2_lists_its_epilogues) {
    /* push rbx; push r12; sub rsp, 40, and epilogues of 4 bytes at the end and 0x10 before it. */
    PUT(DATA, 0x02, 7, 5, 0, 4, 0x16, 0x10, 0x06, 7, 0x42, 3, 0xc0, 1, 0x30);
    usp_span entries = ENTRIES(CODE, CODE + 0x20, DATA);
    for (uint32_t start = 0x10; start < 0x20; start += 0x0c) {
        assert_int_equal(X64(entries, start - 1), 64);
        assert_int_equal(X64(entries, start), 24);
        assert_int_equal(X64(entries, start + 2), 16);
        assert_int_equal(X64(entries, start + 3), 8);
    }
}

TEST(version_3_describes_each_instruction) {
    /* 0: push2 rbx, r16; 6: push rbp; 7: sub rsp, 32; and epilogues at 0x10 and 0x30 of
     * 0: add rsp, 32; 4: pop rbp; 5: pop2 r16, rbx; 11: ret */
    PUT(DATA, 0x03, 11, 10, 3 | 2 << 5, 7, 6, 0, 3 << 3, 0x10, 0, 0, 0, 11, 0, 4, 5, 0, 0x20, 0,
        0x38, 0x2c, 0xe0, 0x80, 0);
    usp_span entries = ENTRIES(CODE, CODE + 0x40, DATA);
    assert_int_equal(X64(entries, 0), 8);
    assert_int_equal(X64(entries, 6), 24);
    assert_int_equal(slot_of(RBX), -16);
    assert_int_equal(X64(entries, 7), 32);
    assert_int_equal(slot_of(USP_X86_64_RBP), -32);
    for (uint32_t start = 0x10; start < 0x40; start += 0x20) {
        assert_int_equal(X64(entries, start), 64);
        assert_int_equal(X64(entries, start + 4), 32);
        assert_int_equal(X64(entries, start + 5), 24);
        assert_int_equal(X64(entries, start + 11), 8);
        assert_int_equal(X64(entries, start + 12), 64);
    }
}

TEST(version_3_chains_and_counts_from_the_end) {
    PUT(DATA, 0x03, 1, 1, 1, 0, 0x1c); /* push rbx */
    /* sub rsp, 16, and 8 bytes before the end: add rsp, 16; jmp to the parent */
    PUT(MORE_DATA, 0x23, 4, 5, 1 | 1 << 5, 0, 1 | 1 << 3, 0xf8, 0xff, 0, 0, 4, 0, 0x18, 0, 0, 0, 0,
        1, 0, 0, 0x20, 1, 0, 0, 0, 2, 0, 0);
    usp_span entries = ENTRIES(CODE, CODE + 0x20, DATA, CODE + 0x20, CODE + 0x40, MORE_DATA);
    assert_int_equal(X64(entries, 0x20), 16);
    assert_int_equal(X64(entries, 0x38), 32);
    assert_int_equal(X64(entries, 0x3c), 16);
    PUT(DATA + 5, 0x10);
    assert_int_equal(look_up(&usp_arch_x86_64, entries, (usp_query){BASE + CODE + 2, false}),
                     USP_LOOKUP_DAMAGED);
}

TEST(a_jump_leaves_only_if_its_target_has_no_frame) {
    PUT(DATA, 0x01, 4, 1, 0, 4, 0x42);
    PUT(MORE_DATA, 0x01, 0, 1, 0, 0, 0x42); /* A cold part: a frame, but no prologue. */
    usp_span entries = ENTRIES(CODE, CODE + 0x20, DATA, CODE + 0x20, CODE + 0x40, MORE_DATA);
    PUT(CODE + 8, 0xeb, 0x16, 0xeb, 0xf4, 0xeb, 0x40, 0xff, 0xe0, 0x48, 0xff, 0xe0, 0xeb, 0xfe);
    assert_int_equal(X64(entries, 8), 48);  /* To the cold part. */
    assert_int_equal(X64(entries, 10), 8);  /* To its own start. */
    assert_int_equal(X64(entries, 12), 8);  /* To a leaf. */
    assert_int_equal(X64(entries, 14), 48); /* A switch. */
    assert_int_equal(X64(entries, 16), 8);  /* Through a register. */
    assert_int_equal(X64(entries, 19), 48); /* To itself, for ever. */
}

TEST(code_without_an_entry_is_a_leaf_if_it_can_be) {
    usp_span entries = ENTRIES(CODE, CODE + 0x20, DATA);
    assert_int_equal(look_up(&usp_arch_x86_64, entries, (usp_query){BASE + CODE + 0x30, true}),
                     USP_LOOKUP_ASSUMED_LEAF);
    assert_int_equal(
        look_up(&usp_arch_arm64, ENTRIES(CODE, 8 << 2 | 1), (usp_query){BASE + CODE + 0x30, true}),
        USP_LOOKUP_NONE);
}

TEST(damage_is_named) {
    usp_span entries = ENTRIES(CODE, CODE + 0x20, DATA);
    usp_query query = {BASE + CODE + 8, false};
    PUT(DATA, 0x21, 0, 0, 0, 0, 1, 0, 0, 0x20, 1, 0, 0, 0, 2, 0, 0);
    assert_int_equal(look_up(&usp_arch_x86_64, entries, query), USP_LOOKUP_DAMAGED);
    assert_contains(answer.problem, "loop");
    PUT(DATA, 0x01, 0, 1, 0, 0, 0x0f);
    assert_int_equal(look_up(&usp_arch_x86_64, entries, query), USP_LOOKUP_DAMAGED);
    assert_contains(answer.problem, "unknown");
    assert_int_equal(answer.problem_offset, DATA);
}

TEST(arm64_packed_with_homed_arguments_and_as_a_fragment) {
    /* 32 instructions: stp x19, x20, [sp, -96]!; str lr; four stores of x0 to x7; sub sp, 32 */
    uint32_t word = 32 << 2 | 2 << 16 | 1 << 20 | 1 << 21 | 8 << 23;
    static const int32_t sizes[][2] = {{0, 0},    {1, 96},  {6, 96},  {7, 128},
                                       {28, 128}, {29, 96}, {30, 96}, {31, 0}};
    for (size_t i = 0; i < USP_COUNT(sizes); i++) {
        assert_int_equal(ARM64(ENTRIES(CODE, word | 1), 4 * sizes[i][0]), sizes[i][1]);
        assert_int_equal(ARM64(ENTRIES(CODE, word | 2), 4 * sizes[i][0]), 128);
    }
    assert_int_equal(slot_of(LR), -80);
}

TEST(arm64_fragment_with_a_prologue_of_its_own) {
    /* str x21, [sp, 16], inside a frame from: stp x19, x20, [sp, -32]! */
    PUT(DATA, 16, 0, 0, 0x10, 0xd0, 0x82, 0xe5, 0x24, 0xe4, 0, 0, 0);
    assert_int_equal(ARM64(ENTRIES(CODE, DATA), 0), 32);
    assert_null(usp_rule_find(&answer.rule, 21));
    assert_int_equal(ARM64(ENTRIES(CODE, DATA), 4), 32);
    assert_int_equal(slot_of(21), -16);
    assert_int_equal(slot_of(20), -24);
}

TEST(arm64_codes_that_compilers_seldom_write) {
    /* In the order of undoing: sub sp, 1 MiB; stp q12, q13, [sp, -32]!; str d10, [sp, -16]!;
     * stp d8, d9, [sp, -16]!; stp x23, lr, [sp, 32]; stp x21, x22, [sp, 16]; stp x19, x20, [sp,
     * -48]! */
    PUT(DATA, 32, 0, 0, 5 << 3, 0xe0, 1, 0, 0, 0xe7, 0x6c, 0x81, 0xde, 0x41, 0xda, 1, 0xd6, 0x84,
        0xe6, 0xcc, 5, 0xe4, 0xe4, 0xe4, 0xe4);
    assert_int_equal(ARM64(ENTRIES(CODE, DATA), 40), (1 << 20) + 112);
    const int32_t slots[][2] = {{19, -48}, {20, -40}, {21, -32}, {22, -24}, {23, -16}, {LR, -8}};
    for (size_t i = 0; i < USP_COUNT(slots); i++)
        assert_int_equal(slot_of((unsigned)slots[i][0]), slots[i][1]);
    const int32_t floats[][2] = {{8, -64}, {9, -56}, {10, -80}, {12, -112}, {13, -96}};
    for (size_t i = 0; i < USP_COUNT(floats); i++)
        assert_int_equal(slot_of(USP_ARM64_D8 + (unsigned)floats[i][0] - 8), floats[i][1]);
}

TEST(arm64_interrupted_frames) {
    const int32_t pc_offsets[] = {8, 0x108}; /* A machine frame, and a whole CONTEXT. */
    for (uint8_t i = 0; i < 2; i++) {
        PUT(DATA, 32, 0, 0, 1 << 3, (uint8_t)(0xe9 + i), 0xe4, 0xe4, 0xe4);
        assert_int_equal(ARM64(ENTRIES(CODE, DATA), 40), 0);
        assert_true(answer.rule.flags & USP_RULE_SIGNAL_FRAME);
        assert_int_equal(slot_of(USP_ARM64_PC), pc_offsets[i]);
        assert_int_equal(slot_of(SP), pc_offsets[i] - 8);
    }
    assert_int_equal(slot_of(19), 8 + 8 * 19);
}

TEST(unwind_data_outside_the_image) {
    usp_query query = {BASE + CODE, false};
    assert_int_equal(look_up(&usp_arch_x86_64, ENTRIES(CODE, CODE + 8, 0x9000), query),
                     USP_LOOKUP_UNREADABLE);
    assert_int_equal(look_up(&usp_arch_arm64, ENTRIES(CODE, sizeof memory - 4), query),
                     USP_LOOKUP_DAMAGED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(chained_and_indirect_entries, clear),
        cmocka_unit_test_setup(far_operands_and_machine_frames, clear),
        cmocka_unit_test_setup(version_2_lists_its_epilogues, clear),
        cmocka_unit_test_setup(version_3_describes_each_instruction, clear),
        cmocka_unit_test_setup(version_3_chains_and_counts_from_the_end, clear),
        cmocka_unit_test_setup(a_jump_leaves_only_if_its_target_has_no_frame, clear),
        cmocka_unit_test_setup(code_without_an_entry_is_a_leaf_if_it_can_be, clear),
        cmocka_unit_test_setup(damage_is_named, clear),
        cmocka_unit_test_setup(arm64_packed_with_homed_arguments_and_as_a_fragment, clear),
        cmocka_unit_test_setup(arm64_fragment_with_a_prologue_of_its_own, clear),
        cmocka_unit_test_setup(arm64_codes_that_compilers_seldom_write, clear),
        cmocka_unit_test_setup(arm64_interrupted_frames, clear),
        cmocka_unit_test_setup(unwind_data_outside_the_image, clear),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
