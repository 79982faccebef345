/* Walks by .sym records over stacks that are literal arrays, and names from the same files. */
#include "support/test.h"

#include "formats/breakpad/breakpad.h"

#include <stdio.h>

enum { BASE = 0x400000, STACK = 0x1000 };

#define X86_MODULE "MODULE windows x86 5A9832E5287241C1838ED98914E9B7FF1 app.pdb\n"
#define RETURNS "$eip $T0 ^ = $esp $T0 4 + ="

static usp_registers walked;
static usp_stop stop;

static void offer(void *text, const usp_module_info *module, usp_file_kind kind,
                  usp_request *request) {
    (void)module;
    if (kind == USP_FILE_BREAKPAD)
        assert_ok(usp_request_offer_bytes(request, "app.sym", text, strlen(text), &error));
}

/* Takes `steps` steps from the stack's lowest word, and returns the offset of the pc reached. */
static uint64_t walk(usp_cpu cpu, const char *text, uint64_t offset, uint64_t fp, usp_span stack,
                     unsigned steps) {
    usp_space *space;
    usp_space_options options = {.size = sizeof options,
                                 .cpu = cpu,
                                 .os = cpu == USP_CPU_X86 ? USP_OS_WINDOWS : USP_OS_LINUX,
                                 .provider = offer,
                                 .provider_context = (void *)text};
    assert_ok(usp_space_create(&options, &space, &error));
    usp_module_info info = {.size = sizeof info, .base = BASE, .length = 0x10000, .path = "app"};
    assert_ok(usp_space_add_module(space, &info, &error));
    usp_registers_init(&walked, cpu);
    usp_registers_set_frame(&walked, BASE + offset, STACK, fp);
    usp_walk_options how = {.size = sizeof how,
                            .flags = USP_WALK_MAY_BLOCK | USP_WALK_NO_FRAME_POINTERS,
                            .stack = stack.data,
                            .stack_address = STACK,
                            .stack_size = stack.size};
    usp_cursor cursor;
    assert_int_equal(usp_cursor_init(&cursor, space, &walked, &how), USP_OK);
    while (steps--)
        usp_cursor_step(&cursor);
    usp_frame frame;
    usp_cursor_frame(&cursor, &frame);
    usp_cursor_registers(&cursor, &walked);
    usp_cursor_stop(&cursor, &stop);
    usp_space_destroy(space);
    return frame.pc - BASE;
}

TEST(cfi_rows_add_up_whatever_the_line_ends) {
    const char *text = "\xef\xbb\xbfMODULE Linux x86_64 00112233445566778899AABBCCDDEEFF0 app\r\n"
                       "STACK CFI INIT 100 20 .cfa: $rsp 8 + .ra: .cfa -8 + ^\r\n"
                       "STACK CFI 101 $rbx: .cfa 16 - ^ .cfa: $rsp 16 +\r\n"
                       "STACK CFI 110 .cfa: $rsp 8 + ^ $r12: $rbp 2 * .cfa +\r\n"
                       "STACK CFI INIT 200 20 .cfa: $rsp 8 + .ra: .undef";
    uint64_t stack[] = {BASE + 0x201, BASE + 0x202, 0, 0};
    assert_int_equal(walk(USP_CPU_X86_64, text, 0x100, 0, USP_SPAN_OF(stack), 2), 0x201);
    assert_int_equal(stop.reason, USP_STOP_COMPLETE);
    assert_int_equal(walk(USP_CPU_X86_64, text, 0x101, 0, USP_SPAN_OF(stack), 1), 0x202);
    assert_int_equal(walked.value[USP_X86_64_RBX], BASE + 0x201);
    uint64_t indirect[] = {0, STACK + 32, 77, BASE + 0x203, 0};
    assert_int_equal(walk(USP_CPU_X86_64, text, 0x110, 5, USP_SPAN_OF(indirect), 1), 0x203);
    assert_int_equal(walked.value[USP_X86_64_RBX], 77);
    assert_int_equal(walked.value[USP_X86_64_R12], STACK + 42);
}

TEST(arm64_return_address_follows_the_link_register) {
    const char *text = "MODULE Linux arm64 00112233445566778899AABBCCDDEEFF0 app\n"
                       "STACK CFI INIT 100 20 .cfa: sp 0 + .ra: x30\n"
                       "STACK CFI 104 .cfa: sp 16 + x29: .cfa -16 + ^ x30: .cfa -8 + ^\n";
    uint64_t stack[] = {99, BASE + 0x204, 0, 0};
    assert_int_equal(walk(USP_CPU_ARM64, text, 0x108, 0, USP_SPAN_OF(stack), 1), 0x204);
    assert_int_equal(walked.value[USP_ARM64_FP], 99);
}

TEST(the_arguments_of_a_callee_are_skipped) {
    const char *text = X86_MODULE "STACK WIN 4 100 20 0 0 8 0 0 0 1 $T0 .raSearch = " RETURNS "\n"
                                  "STACK WIN 4 200 20 0 0 0 4 4 0 1 $T0 .raSearch = " RETURNS
                                  " $ebp $T0 4 - ^ =\n";
    /* The arguments are code addresses too, which a bare search would take. */
    uint32_t stack[] = {
        BASE + 0x210, BASE + 0x555, BASE + 0x666, BASE + 0x777, 42, BASE + 0x300, 0};
    assert_int_equal(walk(USP_CPU_X86, text, 0x110, 0, USP_SPAN_OF(stack), 2), 0x300);
    assert_int_equal(walked.value[USP_X86_EBP], 42);
}

TEST(the_search_passes_pushed_arguments_in_the_innermost_record) {
    const char *text = X86_MODULE
        "STACK WIN 4 100 40 1 0 0 0 0 0 1 $T0 .raSearchStart = " RETURNS "\n"
        "STACK WIN 4 101 20 0 0 0 4 0 0 1 $T0 .raSearchStart = " RETURNS " $20 $T0 4 - ^ =\n";
    uint32_t stack[] = {1, 2, 33, BASE + 0x300, 0};
    assert_int_equal(walk(USP_CPU_X86, text, 0x110, 0, USP_SPAN_OF(stack), 1), 0x300);
    assert_int_equal(walked.value[USP_X86_EBX], 33);
    assert_int_equal(walk(USP_CPU_X86, text, 0x130, 0, USP_SPAN_OF(stack), 1), 0x300);
    assert_false(walked.known & USP_BIT(USP_X86_EBX));
}

TEST(a_realigned_frame) {
    const char *text =
        X86_MODULE "STACK WIN 4 100 20 0 0 0 4 8 0 1 $T1 .raSearch = $T0 $T1 4 - 16 @ = "
                   "$ebp $T1 4 - ^ =$eip $T1 ^ = $esp $T1 4 + = $ebx $T0 8 - ^ =\n";
    uint32_t stack[] = {0, 0, 55, 0, 0, 0, 66, BASE + 0x300, 0};
    assert_int_equal(walk(USP_CPU_X86, text, 0x110, STACK + 24, USP_SPAN_OF(stack), 1), 0x300);
    assert_int_equal(walked.value[USP_X86_EBX], 55);
    assert_int_equal(walked.value[USP_X86_EBP], 66);
}

TEST(an_fpo_record_that_uses_ebp) {
    uint32_t stack[] = {1, 2, 88, 4, BASE + 0x555, BASE + 0x300, 0};
    assert_int_equal(walk(USP_CPU_X86, X86_MODULE "STACK WIN 0 100 20 7 0 0 10 4 0 0 1\n", 0x110, 0,
                          USP_SPAN_OF(stack), 1),
                     0x300);
    assert_int_equal(walked.value[USP_X86_EBP], 88);
}

TEST(a_damaged_program_is_named) {
    uint32_t stack[] = {1, 2};
    walk(USP_CPU_X86, X86_MODULE "STACK WIN 4 100 20 0 0 0 0 0 0 1 $eip + =\n", 0x110, 0,
         USP_SPAN_OF(stack), 1);
    assert_int_equal(stop.reason, USP_STOP_BAD_UNWIND_INFO);
    assert_contains(stop.cause, "operand");
}

static void assert_place(usp_breakpad_place place, const char *expected) {
    char text[100];
    snprintf(text, sizeof text, "%.*s %.*s:%u", (int)place.function.size,
             place.function.size ? (const char *)place.function.data : "", (int)place.file.size,
             place.file.size ? (const char *)place.file.data : "", place.line);
    assert_string_equal(text, expected);
}

TEST(names_lines_and_inlined_calls) {
    const char text[] = X86_MODULE "FILE 7 a b.c\r\nFILE 2 lex.h \r\n"
                                   "INLINE_ORIGIN 0 peek\r\nINLINE_ORIGIN 1 next(int, int)\r\n"
                                   "PUBLIC 80 0 early\r\nFUNC m 100 40 0 parse\r\n"
                                   "INLINE 0 41 7 1 104 4 110 10\r\nINLINE 1 12 2 0 114 4\r\n"
                                   "100 10 40 7\r\n110 10 3 2\r\nPUBLIC 200 0 late";
    usp_arena arena = {0};
    usp_breakpad_names *names =
        usp_breakpad_index_names((usp_span){(const uint8_t *)text, sizeof text - 1}, &arena);
    usp_breakpad_chain chain;
    assert_true(usp_breakpad_find_function(names, 0x115, &chain));
    assert_true(chain.is_ambiguous);
    assert_int_equal(chain.count, 3);
    assert_place(chain.places[0], "parse a b.c:41");
    assert_place(chain.places[1], "next(int, int) lex.h:12");
    assert_place(chain.places[2], "peek lex.h:3");
    assert_true(usp_breakpad_find_function(names, 0x100, &chain));
    assert_place(chain.places[0], "parse a b.c:40");
    assert_false(usp_breakpad_find_function(names, 0x280, &chain));
    assert_false(usp_breakpad_find_function(names, 0x140, &chain));
    assert_false(usp_breakpad_find_function(names, 0x7f, &chain));
    usp_arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cfi_rows_add_up_whatever_the_line_ends),
        cmocka_unit_test(arm64_return_address_follows_the_link_register),
        cmocka_unit_test(the_arguments_of_a_callee_are_skipped),
        cmocka_unit_test(the_search_passes_pushed_arguments_in_the_innermost_record),
        cmocka_unit_test(a_realigned_frame),
        cmocka_unit_test(an_fpo_record_that_uses_ebp),
        cmocka_unit_test(a_damaged_program_is_named),
        cmocka_unit_test(names_lines_and_inlined_calls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
