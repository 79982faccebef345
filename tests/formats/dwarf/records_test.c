/* The parts of DWARF CFI that compilers seldom emit, from bytes written by hand. */
#include "support/test.h"

#include "formats/dwarf/cfi.h"
#include "formats/dwarf/expression.h"
#include "inspect/rule_text.h"

enum { SECTION = 0x2000, FUNCTION = 0x1000 };

typedef struct {
    uint8_t bytes[512];
    size_t size;
} buffer;

static void put(buffer *to, usp_span bytes) {
    memcpy(to->bytes + to->size, bytes.data, bytes.size);
    to->size += bytes.size;
}

static void put_record(buffer *to, uint32_t id, usp_span first, usp_span second) {
    uint32_t head[] = {(uint32_t)(4 + first.size + second.size), id};
    put(to, USP_SPAN_OF(head));
    put(to, first);
    put(to, second);
}

static bool is_in_signal_handler; /* Where no index can be built. */

/* The rule at FUNCTION + offset, or the problem. `range` is the FDE's start and length. */
static const char *lookup(uint8_t encoding, usp_span range, usp_span program, uint64_t offset) {
    static char text[512];
    const uint8_t cie[] = {1, 'z',  'P', 'L', 'R', 0, 1,    0x78,    16,
                           7, 0x9b, 1,   2,   3,   4, 0x1b, encoding};
    buffer section = {0}, body = {0};
    put_record(&section, 0, USP_SPAN_OF(cie), USP_LITERAL("\x0c\x07\x08\x90\x01\0\0"));
    put(&body, range);
    put(&body, USP_LITERAL("\4LSDA"));
    put_record(&section, (uint32_t)section.size + 4, (usp_span){body.bytes, body.size}, program);

    const uint64_t pointer = FUNCTION;
    usp_segment segments[] = {{FUNCTION, 0x1000, .is_code = true},
                              {0x3000, 8, {(const uint8_t *)&pointer, 8}}};
    usp_image image = {.arch = &usp_arch_x86_64, .segments = segments, .segment_count = 2};
    usp_cfi_section cfi = {image.arch, {section.bytes, section.size}, SECTION, 0x800, 0x4000};
    _Alignas(16) uint8_t storage[256] = {0};
    usp_arena arena =
        is_in_signal_handler ? usp_arena_over(storage, sizeof storage) : (usp_arena){0};
    assert_true(usp_cfi_add_table(&image, &arena, &cfi));
    usp_answer answer;
    const usp_front_end *source;
    usp_lookup found =
        usp_image_find_rule(&image, (usp_query){FUNCTION + offset, false}, NULL, &answer, &source);
    usp_text out = usp_text_in(text, sizeof text);
    if (found == USP_LOOKUP_FOUND)
        usp_text_add_rule(&out, image.arch, &answer.rule);
    else
        usp_text_add(&out, "%s", found == USP_LOOKUP_NONE ? "none" : answer.problem);
    usp_arena_free(&arena);
    return text;
}

#define RULE(program, offset) \
    lookup(0x02, USP_LITERAL("\0\x10\0\x08"), USP_LITERAL(program), offset)
#define assert_rule(program, offset, text) \
    assert_string_equal(RULE(program, offset), text " rip=[cfa-8]")

TEST(every_way_to_place_a_register) {
    assert_rule("\x83\x02", 0, "cfa=rsp+8 rbx=[cfa-16]");
    assert_rule("\x05\x03\x03", 0, "cfa=rsp+8 rbx=[cfa-24]");
    assert_rule("\x11\x03\x7e", 0, "cfa=rsp+8 rbx=[cfa+16]");
    assert_rule("\x2f\x03\x02", 0, "cfa=rsp+8 rbx=[cfa+16]");
    assert_rule("\x14\x03\x02", 0, "cfa=rsp+8 rbx=cfa-16");
    assert_rule("\x15\x03\x7f", 0, "cfa=rsp+8 rbx=cfa+8");
    assert_rule("\x09\x03\x0c", 0, "cfa=rsp+8 rbx=r12");
    assert_rule("\x07\x03", 0, "cfa=rsp+8 rbx=undefined");
    assert_rule("\x83\x02\x08\x03", 0, "cfa=rsp+8");
    assert_rule("\x90\x04\x06\x10\x83\x02\xc3", 0, "cfa=rsp+8");
    assert_rule("\x10\x03\x02\x76\x70", 0, "cfa=rsp+8 rbx=[rbp-16]");
    assert_rule("\x16\x03\x02\x31\x22", 0, "cfa=rsp+8 rbx=expr(3122)");
    assert_rule("\x2e\x10\x05\x63\x01", 0, "cfa=rsp+8"); /* args_size; an untracked register */
    assert_string_equal(RULE("\x07\x10", 0), "outermost");
}

TEST(every_way_to_define_the_cfa) {
    assert_rule("\x12\x06\x7e", 0, "cfa=rbp+16");
    assert_rule("\x13\x7c", 0, "cfa=rsp+32");
    assert_rule("\x0e\x20\x0d\x06", 0, "cfa=rbp+32");
    assert_rule("\x0f\x03\x76\x78\x06", 0, "cfa=[rbp-8]");
    assert_rule("\x0e\x18\x0f\x03\x76\x78\x06\x0d\x07", 0, "cfa=rsp+24");
}

TEST(every_way_to_advance) {
#define ADVANCES \
    "\x41\x0e\x10\x02\x10\x0e\x18\x03\0\1\x0e\x20\x04\0\1\0\0\x0e\x28\x01\0\x14\x0e\x30"
    assert_rule(ADVANCES, 0, "cfa=rsp+8");
    assert_rule(ADVANCES, 0x10, "cfa=rsp+16");
    assert_rule(ADVANCES, 0x11, "cfa=rsp+24");
    assert_rule(ADVANCES, 0x210, "cfa=rsp+32");
    assert_rule(ADVANCES, 0x3ff, "cfa=rsp+40");
    assert_rule(ADVANCES, 0x400, "cfa=rsp+48");
    assert_string_equal(RULE(ADVANCES, 0x800), "none");
}

TEST(remembered_states_nest) {
#define NESTED "\x0e\x10\x0a\x41\x0e\x20\x83\x03\x0a\x41\x0e\x30\x41\x0b\x41\x0b"
    assert_rule(NESTED, 1, "cfa=rsp+32 rbx=[cfa-24]");
    assert_rule(NESTED, 2, "cfa=rsp+48 rbx=[cfa-24]");
    assert_rule(NESTED, 3, "cfa=rsp+32 rbx=[cfa-24]");
    assert_rule(NESTED, 4, "cfa=rsp+16");
#define EIGHT_TIMES(text) text text text text text text text text
    assert_rule(EIGHT_TIMES(EIGHT_TIMES("\x0a")) "\x0e\x10", 0, "cfa=rsp+16");
    assert_contains(RULE(EIGHT_TIMES(EIGHT_TIMES("\x0a")) "\x0a", 0), "64");
}

TEST(every_pointer_encoding) {
    const struct {
        uint8_t encoding;
        usp_span range;
    } forms[] = {
        {0x00, USP_LITERAL("\0\x10\0\0\0\0\0\0\x20\0\0\0\0\0\0\0")},
        {0x01, USP_LITERAL("\x80\x20\x20")},
        {0x03, USP_LITERAL("\0\x10\0\0\x20\0\0\0")},
        {0x04, USP_LITERAL("\0\x10\0\0\0\0\0\0\x20\0\0\0\0\0\0\0")},
        {0x1a, USP_LITERAL("\xd8\xef\x20\0")}, /* The field is at SECTION + 0x28. */
        {0x1b, USP_LITERAL("\xd8\xef\xff\xff\x20\0\0\0")},
        {0x1c, USP_LITERAL("\xd8\xef\xff\xff\xff\xff\xff\xff\x20\0\0\0\0\0\0\0")},
        {0x22, USP_LITERAL("\0\x08\x20\0")},
        {0x39, USP_LITERAL("\x80\xa0\x7f\x20")},
        {0x50, USP_LITERAL("\0\x10\0\0\0\0\0\0\x20\0\0\0\0\0\0\0")},
        {0x82, USP_LITERAL("\0\x30\x20\0")},
    };
    for (size_t i = 0; i < USP_COUNT(forms); i++) {
        usp_span program = USP_LITERAL("\x0e\x10");
        assert_string_equal(lookup(forms[i].encoding, forms[i].range, program, 0x1f),
                            "cfa=rsp+16 rip=[cfa-8]");
        assert_string_equal(lookup(forms[i].encoding, forms[i].range, program, 0x20), "none");
    }
}

TEST(a_table_without_an_index) {
    is_in_signal_handler = true;
    assert_rule(ADVANCES, 0x11, "cfa=rsp+24");
    assert_string_equal(RULE(ADVANCES, 0x800), "none");
    is_in_signal_handler = false;
}

TEST(damage_is_named) {
    assert_contains(RULE("\x3f\x01", 0), "instruction is unknown");
    assert_contains(RULE("\x0b", 0), "never remembered");
    assert_contains(RULE("\x0f\x7f", 0), "ends early");
    assert_contains(RULE("\x0e\xff\xff\xff\xff\x7f", 0), "does not fit");
    assert_contains(lookup(0x07, USP_LITERAL("\0\0\0\0"), USP_LITERAL(""), 0), "unknown encoding");
}

static bool get_register(void *context, unsigned index, uint64_t *value) {
    (void)context;
    *value = 1000 * (uint64_t)index;
    return index != USP_NO_REGISTER;
}

static bool load(void *context, uint64_t address, unsigned size, uint64_t *value) {
    (void)context;
    *value = address + size;
    return address != 0;
}

static const char *evaluate(const usp_arch *arch, usp_span bytecode, uint64_t *result) {
    usp_expression_host host = {arch, get_register, load, NULL};
    return usp_evaluate_expression(&host, bytecode, &(uint64_t){77}, result);
}

#define assert_value_on(arch, bytecode, expected) \
    do { \
        uint64_t result; \
        assert_null(evaluate(arch, USP_LITERAL(bytecode), &result)); \
        assert_int_equal(result, (uint64_t)(expected)); \
    } while (0)
#define assert_value(bytecode, expected) assert_value_on(&usp_arch_x86_64, bytecode, expected)
#define PROBLEM(bytecode) evaluate(&usp_arch_x86_64, USP_LITERAL(bytecode), &(uint64_t){0})

TEST(expressions) {
    assert_value("", 77);
    assert_value("\x08\xff\x09\xff\x22", 254);
    assert_value("\x0a\xff\xff\x0b\xfe\xff\x1c", 65537);
    assert_value("\x0c\0\0\0\x80\x0d\xff\xff\xff\xff\x1e", -0x80000000LL);
    assert_value("\x10\x80\x01\x11\x7c\x1b", -32);
    assert_value("\x37\x33\x1d\x1f\x19\x23\x05", 6);
    assert_value("\x31\x32\x33\x17\x1c\x1e", -3); /* rot: 3 1 2 */
    assert_value("\x35\x32\x16\x14\x15\x03\x13\x12\x22\x22\x22", 11);
    assert_value("\x3c\x3a\x1a\x31\x21\x33\x27\x20", ~(uint64_t)10);
    assert_value("\x09\xf0\x32\x26\x31\x24\x08\x3c\x25", 15);
    assert_value("\x09\xff\x31\x2d\x31\x31\x29\x22\x31\x32\x2a\x22\x32\x31\x2b\x22\x31\x31\x2c\x22"
                 "\x31\x31\x2e\x22",
                 4);
    assert_value("\x31\x28\x01\0\x3f\x30\x28\x01\0\x96\x2f\x01\0\x3f", 77);
    assert_value("\x77\x08\x06\x94\x02\x53\x22\x92\x0c\x7f\x22", 7018 + 3000 + 11999);
    /* A PLT's CFA: rsp + 8 + ((rip & 15) >= 11) * 8 */
    assert_value("\x77\x08\x80\x0b\x3f\x1a\x3b\x2a\x33\x24\x22", 7016);
    assert_value_on(&usp_arch_x86, "\x30\x31\x1c\x31\x26", UINT32_MAX);
}

TEST(bad_expressions_end) {
    assert_contains(PROBLEM("\x2f\xfd\xff"), "10000 steps");
    assert_contains(PROBLEM("\x30\x2f\xfc\xff"), "more than 32");
    assert_contains(PROBLEM("\x22"), "empty stack");
    assert_contains(PROBLEM("\x30\x1b"), "divides by zero");
    assert_contains(PROBLEM("\x30\x06"), "not readable");
    assert_contains(PROBLEM("\x2f\x40\0"), "past the end");
    assert_contains(PROBLEM("\x91\0"), "cannot use");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_to_place_a_register),
        cmocka_unit_test(every_way_to_define_the_cfa),
        cmocka_unit_test(every_way_to_advance),
        cmocka_unit_test(remembered_states_nest),
        cmocka_unit_test(every_pointer_encoding),
        cmocka_unit_test(a_table_without_an_index),
        cmocka_unit_test(damage_is_named),
        cmocka_unit_test(expressions),
        cmocka_unit_test(bad_expressions_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
