#include "profile/names.h"
#include "support/test.h"

static void check_all(void (*rewrite)(char *), const char *const (*pairs)[2], size_t count) {
    for (size_t i = 0; i < count; i++) {
        char name[256];
        strcpy(name, pairs[i][0]);
        rewrite(name);
        assert_string_equal(name, pairs[i][1] ? pairs[i][1] : pairs[i][0]);
    }
}

TEST(names_are_shortened) {
    static const char *const pairs[][2] = {
        {"void a::b<int, c<d> >::f<(1>2)>(int (*)(char)) const &", "a::b::f"},
        {"char const* (anonymous namespace)::f<int>()", "(anonymous namespace)::f"},
        {"f(int)::{lambda(char)#1}::operator()(char) const", "f::{lambda#1}::operator()"},
        {"std::ostream& std::operator<< <char>(std::ostream&)", "std::operator<<"},
        {"bool operator< <a>(a, a)", "operator<"},
        {"a<b>::operator->() const", "a::operator->"},
        {"operator new[](unsigned long)", "operator new[]"},
        {"a::operator unsigned int() const", "a::operator unsigned int"},
        {"decltype(fp + 1) tf<int>(int)", "tf"},
        {"S::operator std::vector<int, std::allocator<int> >()", "S::operator std::vector"},
        {"S::operator std::vector<int> const&() const", "S::operator std::vector const&"},
        {"my_operator(int)", "my_operator"},
        {"name[abi:cxx11](int) [clone .isra.0]", "name"},
        {"long a::f<int>(int) const (.isra.0)", "a::f"},
        {"non-virtual thunk to a::~a()", "non-virtual thunk to a::~a"},
        {"`anonymous namespace'::f(void)", "`anonymous namespace'::f"},
        {"<alloc::vec::Vec<T> as core::ops::Drop>::drop",
         "<alloc::vec::Vec as core::ops::Drop>::drop"},
        {"core::mem::swap::<fn() -> u8>", "core::mem::swap"},
        {"main.(*server).run", NULL},
        {"-[NSString(Extras) twice:]", NULL},
        {"f<never closed", NULL},
        {"", NULL}};
    check_all(usp_shorten_name, pairs, USP_COUNT(pairs));
}

TEST(cold_parts_join_their_function) {
    static const char *const pairs[][2] = {{"f.cold", "f"},
                                           {"f.cold.12", "f"},
                                           {"f(int) [clone .cold]", "f(int)"},
                                           {"f(int) (.cold.1)", "f(int)"},
                                           {"f() (.isra.0.cold)", "f() (.isra.0)"},
                                           {"pkg.colder", NULL},
                                           {".cold", NULL}};
    check_all(usp_join_cold_name, pairs, USP_COUNT(pairs));
}

TEST(patterns_match_whole_parts) {
    assert_true(usp_name_matches("b::f", "int a::b<c>::f(int)"));
    assert_true(usp_name_matches("*<c>*", "int a::b<c>::f(int)"));
    assert_true(usp_name_matches("Py*Call*", "PyObject_Call"));
    assert_true(usp_name_matches("Work", "main.(*Q).Work"));
    assert_false(usp_name_matches("Call", "PyObject_Call"));
    assert_false(usp_name_matches("c", "g(a::c)"));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(names_are_shortened),
                                       cmocka_unit_test(cold_parts_join_their_function),
                                       cmocka_unit_test(patterns_match_whole_parts)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
