/* The symbolizer as an embedder uses it, on this very program. */
#include "support/test.h"

#include <pthread.h>
#include <stdbool.h>

static __attribute__((noinline)) uint64_t return_address(void) {
    __asm__ volatile("");
    return (uintptr_t)__builtin_return_address(0);
}

static usp_module *own_module(void) {
    extern const char __ehdr_start;
    static usp_space *space;
    usp_module_info info = {.size = sizeof info, .base = (uintptr_t)&__ehdr_start};
    if (!space) {
        usp_module *file;
        assert_ok(usp_module_open("/proc/self/exe", USP_CPU_UNKNOWN, &file, &error));
        usp_module_info facts = {.size = sizeof facts};
        usp_module_describe(file, &facts);
        usp_space_options options = {.size = sizeof options, .cpu = facts.cpu};
        usp_module_release(file);
        assert_ok(usp_space_create(&options, &space, &error));
        assert_ok(usp_space_add_module_file(space, &info, "/proc/self/exe", &error));
    }
    return usp_space_module_at(space, info.base);
}

TEST(a_return_address_is_named_for_its_call) {
    usp_symbolizer *symbolizer;
    assert_ok(usp_symbolizer_create(NULL, &symbolizer, &error));
    usp_module *module = own_module();
    uint64_t address = return_address(), line = __LINE__;
    usp_symbol symbol;
    for (uint32_t keep = 0; keep < 3; keep++) {
        assert_int_equal(
            usp_symbolize(symbolizer, module, address, USP_SYMBOLIZE_AFTER_CALL, &symbol, 1), 1);
        assert_string_equal(symbol.function, __func__);
        assert_int_equal(symbol.line, USP_WITH_LIBDWARF ? line : 0);
        usp_symbolizer_trim(symbolizer, keep);
    }
    assert_int_equal(usp_symbolize(symbolizer, module, 1, 0, &symbol, 1), 0);
    assert_int_equal(usp_symbolize(symbolizer, module, address, 0, NULL, 0), 0);
    usp_module_release(module);
    usp_symbolizer_destroy(symbolizer);
}

TEST(lines_can_be_left_out_and_asked_for_later) {
    usp_symbolizer *symbolizer;
    assert_ok(usp_symbolizer_create(NULL, &symbolizer, &error));
    usp_module *module = own_module();
    uint64_t address = return_address(), line = __LINE__;
    for (unsigned round = 0; round < 3; round++) {
        bool has_lines = round == 1;
        uint32_t flags = USP_SYMBOLIZE_AFTER_CALL | (has_lines ? 0 : USP_SYMBOLIZE_NO_LINES);
        usp_symbol symbol;
        assert_int_equal(usp_symbolize(symbolizer, module, address, flags, &symbol, 1), 1);
        assert_string_equal(symbol.function, __func__);
        assert_int_equal(symbol.line, USP_WITH_LIBDWARF && has_lines ? line : 0);
        assert_int_equal(symbol.file != NULL, USP_WITH_LIBDWARF && has_lines);
    }
    usp_module_release(module);
    usp_symbolizer_destroy(symbolizer);
}

TEST(a_function_has_one_name_however_little_is_asked_for) {
    usp_symbolizer *symbolizer;
    assert_ok(usp_symbolizer_create(NULL, &symbolizer, &error));
    usp_module *module = own_module();
    for (uint64_t i = 0, start = return_address(); i < 1000; i++) {
        usp_symbol all[USP_MAX_SYMBOLS], one;
        uint64_t address = start + 61 * i;
        size_t count = usp_symbolize(symbolizer, module, address, 0, all, USP_MAX_SYMBOLS);
        usp_symbolize(symbolizer, module, address, USP_SYMBOLIZE_NO_LINES, &one, 1);
        if (count && all[count - 1].function)
            assert_string_equal(one.function, all[count - 1].function);
    }
    usp_module_release(module);
    usp_symbolizer_destroy(symbolizer);
}

enum { ADDRESSES = 3000 };

typedef struct {
    usp_symbolizer *symbolizer;
    usp_module *module;
    const char *functions[ADDRESSES];
} worker;

static void keep_function(void *context, size_t index, const usp_symbol *symbols, size_t count) {
    ((worker *)context)->functions[index] = count ? symbols[count - 1].function : NULL;
}

static void *name_many(void *context) {
    worker *self = context;
    uint64_t addresses[ADDRESSES];
    for (size_t i = 0; i < ADDRESSES; i++)
        addresses[i] = (uintptr_t)return_address + 7 * i;
    usp_symbolize_batch(self->symbolizer, self->module, addresses, ADDRESSES, 0, keep_function,
                        self);
    return NULL;
}

TEST(threads_share_one_parse) {
    static worker workers[4];
    pthread_t threads[4];
    usp_symbolizer *symbolizer;
    assert_ok(usp_symbolizer_create(NULL, &symbolizer, &error));
    usp_module *module = own_module();
    for (size_t i = 0; i < 4; i++) {
        workers[i] = (worker){.symbolizer = symbolizer, .module = module};
        pthread_create(&threads[i], NULL, name_many, &workers[i]);
    }
    for (size_t i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    assert_string_equal(workers[0].functions[0], "return_address");
    for (size_t i = 1; i < 4; i++)
        assert_memory_equal(workers[0].functions, workers[i].functions, sizeof workers->functions);
    usp_module_release(module);
    usp_symbolizer_destroy(symbolizer);
}

static void offer_self(void *requests, const usp_module_info *module, usp_file_kind kind,
                       usp_request *request) {
    (void)module;
    ++*(int *)requests;
    if (kind == USP_FILE_IMAGE)
        usp_request_offer_path(request, "/proc/self/exe", NULL);
}

TEST(modules_of_one_build_share_its_names) {
    int requests = 0;
    usp_symbolizer_options options = {sizeof options, 0, offer_self, &requests};
    usp_symbolizer *symbolizer;
    assert_ok(usp_symbolizer_create(&options, &symbolizer, &error));
    usp_module *own = own_module(), *declared;
    usp_module_info info = {.size = sizeof info};
    usp_module_describe(own, &info);
    uint64_t offset = (uintptr_t)offer_self - info.base;
    info.base = 0;
    const char *names[2];
    for (size_t i = 0; i < 2; i++) {
        usp_symbol symbol;
        assert_ok(usp_module_declare(&info, &declared, &error));
        assert_int_equal(usp_symbolize(symbolizer, declared, offset, 0, &symbol, 1), 1);
        assert_string_equal(symbol.function, "offer_self");
        assert_int_equal(symbol.start, offset);
        names[i] = USP_WITH_LIBDWARF ? symbol.file : symbol.function;
        usp_module_release(declared);
        usp_symbolizer_trim(symbolizer, 1);
    }
    assert_true(requests >= 2);
    assert_ptr_equal(names[0], names[1]);
    usp_module_release(own);
    usp_symbolizer_destroy(symbolizer);
}

TEST(runtime_code_goes_by_its_name) {
    usp_symbolizer *symbolizer;
    usp_module *module;
    usp_module_info info = {.size = sizeof info,
                            .format = USP_FORMAT_RUNTIME,
                            .base = 0x1000,
                            .length = 16,
                            .name = "LazyCompile:*fib"};
    assert_ok(usp_symbolizer_create(NULL, &symbolizer, &error));
    assert_ok(usp_module_declare(&info, &module, &error));
    usp_symbol symbol;
    assert_int_equal(usp_symbolize(symbolizer, module, 0x100f, 0, &symbol, 1), 1);
    assert_string_equal(symbol.function, info.name);
    assert_int_equal(usp_symbolize(symbolizer, module, 0x1010, 0, &symbol, 1), 0);
    usp_module_release(module);
    usp_symbolizer_destroy(symbolizer);
}

static void assert_demangles(const char *name, const char *expected) {
    char text[200];
    assert_int_equal(usp_demangle(name, text, sizeof text), strlen(expected));
    assert_string_equal(text, expected);
}

TEST(demangling) {
    assert_demangles("main", "main");
    assert_demangles("_Z", "_Z");
    assert_demangles("_ZN17h", "_ZN17h");
    assert_demangles("memcpy@@GLIBC_2.14", "memcpy");
    assert_demangles("_ZN4core3ptr31drop_in_place$LT$a..b$u20$c$GT$17h0123456789abcdefE.llvm.1",
                     "core::ptr::drop_in_place<a::b c>");
#if USP_WITH_LLVM_DEMANGLE || USP_WITH_CXXABI
    assert_demangles("_ZN6shapes4areaEi", "shapes::area(int)");
    assert_demangles("_ZdlPv@plt", "operator delete(void*)@plt");
#endif
#if USP_WITH_LLVM_DEMANGLE
    assert_demangles("?area@Shape@shapes@@UEBANXZ", "shapes::Shape::area(void) const");
    assert_demangles("_RNvCs15kBYyAo9fc_5words5tally", "words::tally");
#else
    assert_demangles("?area@Shape@shapes@@UEBANXZ", "shapes::Shape::area");
    assert_demangles("??1Shape@shapes@@UEAA@XZ", "shapes::Shape::~Shape");
#endif
}

static void append(void *context, const char *text, size_t size) {
    strncat(context, text, size);
}

static void assert_escapes(usp_escape_style style, const char *expected) {
    char text[100] = "";
    /* Syntax, ESC, a letter, a line separator, and a character that is cut short. */
    usp_escape("<\"\\\x1b\xc3\xa9\xe2\x80\xa8\xe2", style, append, text);
    assert_string_equal(text, expected);
}

TEST(escaping) {
    assert_escapes(USP_ESCAPE_TERMINAL, "<\"\\\\x1b\xc3\xa9\\u2028\\xe2");
    assert_escapes(USP_ESCAPE_REPLACE, "<\"\\\xef\xbf\xbd\xc3\xa9\xef\xbf\xbd\xef\xbf\xbd");
    assert_escapes(USP_ESCAPE_JSON, "<\\\"\\\\\\u001b\xc3\xa9\\u2028\\ufffd");
    assert_escapes(USP_ESCAPE_SCRIPT, "\\u003c\\\"\\\\\\u001b\xc3\xa9\\u2028\\ufffd");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_return_address_is_named_for_its_call),
        cmocka_unit_test(lines_can_be_left_out_and_asked_for_later),
        cmocka_unit_test(a_function_has_one_name_however_little_is_asked_for),
        cmocka_unit_test(threads_share_one_parse),
        cmocka_unit_test(modules_of_one_build_share_its_names),
        cmocka_unit_test(runtime_code_goes_by_its_name),
        cmocka_unit_test(demangling),
        cmocka_unit_test(escaping),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
