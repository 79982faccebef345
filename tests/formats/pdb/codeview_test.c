/* The annotations of inline sites that MSVC writes and clang does not, as literal bytes. */
#include "support/test.h"

#include "formats/pdb/codeview.h"

static usp_pdb_place place;

/* Whether a site with these annotations, of a function at line 100 of a.h, covers `offset`. */
static bool covers(usp_span annotations, uint64_t offset) {
    uint8_t record[64] = {(uint8_t)(14 + annotations.size), 0, 0x4d, 0x11, [12] = 7};
    memcpy(record + 16, annotations.data, annotations.size);
    usp_cv_inlinee inlinee = {.id = 7, .line = 100, .name = "inner"};
    usp_cv_module module = {.symbols = {record, 16 + annotations.size},
                            .checksums = USP_LITERAL("\0\0\0\0\4\0\0\0"),
                            .inlinees = {&inlinee, 1, 1}};
    usp_pdb_names names = {.strings = USP_SPAN_OF("a.h\0b.h")};
    usp_cv_procedure procedure = {{0x1000, 0x9000, 0}, .children_end = sizeof record};
    return usp_cv_inlined_calls(&names, &module, &procedure, 0x1000 + offset, &place, 1) == 1;
}

TEST(ranges_with_lengths_files_and_columns) {
    /* 4 bytes at 0x123; then in b.h, 3 lines up and at column 9, 2 bytes 0x4000 further on. */
    usp_span site = USP_LITERAL("\x0c\4\x81\x23\5\4\6\7\x09\x09\x0c\2\xc0\0\x40\0");
    assert_false(covers(site, 0x122));
    assert_true(covers(site, 0x126));
    assert_string_equal(place.function, "inner");
    assert_string_equal(place.file, "a.h");
    assert_int_equal(place.line, 100);
    assert_false(covers(site, 0x127));
    assert_true(covers(site, 0x4124));
    assert_string_equal(place.file, "b.h");
    assert_int_equal(place.line, 97);
    assert_int_equal(place.column, 9);
}

TEST(code_that_was_split_off_is_not_taken_for_the_procedures) {
    assert_true(covers(USP_LITERAL("\2\0\1\x10\x0c\4\0"), 0x10));
    assert_false(covers(USP_LITERAL("\2\1\1\x10\x0c\4\0"), 0x10));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranges_with_lengths_files_and_columns),
        cmocka_unit_test(code_that_was_split_off_is_not_taken_for_the_procedures),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
