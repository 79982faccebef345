/* FPO_DATA, which only old linkers put in an image. */
#include "support/test.h"

#include "formats/postfix/postfix.h"
#include "inspect/rule_text.h"

enum { BASE = 0x400000 };

/* Start, size, words of locals; words of parameters, prologue size, and bits. */
static const uint32_t records[][4] = {
    {0x1000, 0x20, 3, 2 | 0x11U << 24}, /* Saves one register, which is ebp. */
    {0x1020, 0x10, 0, 0x40U << 24},     /* A trap frame. */
    {0x1040, 0x10, 5, 0xc0U << 24},     /* Keeps a frame pointer. */
};

static usp_answer answer;

static const char *rule_at(const usp_image *image, uint64_t offset) {
    static char text[200];
    const usp_front_end *source;
    usp_text out = usp_text_in(text, sizeof text);
    if (usp_image_find_rule(image, (usp_query){BASE + offset, false}, NULL, &answer, &source) ==
        USP_LOOKUP_BODY_ONLY)
        usp_text_add_rule(&out, image->arch, &answer.rule);
    return text;
}

TEST(each_kind_of_record) {
    usp_image image = {.arch = &usp_arch_x86, .base = BASE};
    usp_arena arena = {0};
    assert_true(usp_fpo_add_table(&image, &arena, USP_SPAN_OF(records)));
    assert_contains(rule_at(&image, 0x1000), "cfa=esp+4 eip=[cfa-4]");
    assert_int_equal(answer.row_end, BASE + 0x1001);
    assert_contains(rule_at(&image, 0x1010), "cfa=esp+20 ebx=undefined ebp=[cfa-20]");
    assert_int_equal(answer.rule.argument_bytes, 8);
    assert_contains(rule_at(&image, 0x1048), "cfa=ebp+8 ebp=[cfa-8] eip=[cfa-4]");
    assert_string_equal(rule_at(&image, 0x1028), "");
    assert_string_equal(rule_at(&image, 0xfff), "");

    usp_range function;
    assert_true(usp_image_next_function(&image, BASE + 0x1020, &function));
    assert_int_equal(function.start, BASE + 0x1040);
    assert_false(usp_image_next_function(&image, BASE + 0x1050, &function));
    usp_arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_kind_of_record)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
