/* Mistakes in option structs are errors that name the cause; all zeros is none. */
#include "support/test.h"

#define assert_mistake(call, words) \
    do { \
        usp_error error = {0}; \
        assert_int_equal(call, USP_ERROR_ARGUMENT); \
        assert_contains(error.message, words); \
    } while (0)

#define FORGOTTEN "`size`"
#define UNKNOWN "flags 0x4000"

static usp_status ignore(void *context, const usp_sample *sample, usp_error *error) {
    (void)context, (void)sample, (void)error;
    return USP_OK;
}

TEST(a_forgotten_size_is_refused) {
    usp_finder *finder;
    usp_symbolizer *symbolizer;
    usp_space *space;
    usp_stack_table *table;
    usp_profile *profile;
    usp_target *target;
    usp_module *module;
    assert_mistake(usp_finder_create(&(usp_finder_options){.flags = 1}, &finder, &error),
                   "sizeof(usp_finder_options)");
    assert_mistake(usp_finder_create(&(usp_finder_options){sizeof(uint32_t), .cache_bytes = 1},
                                     &finder, &error),
                   FORGOTTEN);
    assert_mistake(usp_symbolizer_create(&(usp_symbolizer_options){.provider_context = &table},
                                         &symbolizer, &error),
                   FORGOTTEN);
    assert_mistake(usp_space_create(&(usp_space_options){.cpu = USP_CPU_X86}, &space, &error),
                   FORGOTTEN);
    assert_mistake(
        usp_stack_table_create(&(usp_stack_table_options){.max_frames = 9}, &table, &error),
        FORGOTTEN);
    assert_mistake(usp_profile_create(&(usp_profile_options){.flags = 1}, &profile, &error),
                   FORGOTTEN);
    assert_mistake(usp_target_open_dump_bytes("a", "", 0, &(usp_target_options){.timeout_ms = 1},
                                              &target, &error),
                   FORGOTTEN);
    assert_mistake(
        usp_target_open_process(1, &(usp_target_options){.timeout_ms = 1}, &target, &error),
        FORGOTTEN);
    assert_mistake(usp_module_declare(&(usp_module_info){.name = "a"}, &module, &error), FORGOTTEN);
    assert_mistake(usp_read_samples("a", &(usp_read_options){.on_sample = ignore}, NULL, &error),
                   FORGOTTEN);
    assert_mistake(usp_sampler_run(&(usp_sampler_options){.on_sample = ignore}, NULL, &error),
                   FORGOTTEN);

    assert_ok(usp_self_init());
    assert_mistake(usp_self_init_with(&(usp_self_options){.cache_bytes = 1}, &error), FORGOTTEN);
    assert_mistake(usp_space_add_module(usp_self_space(), &(usp_module_info){.base = 4096}, &error),
                   FORGOTTEN);
    assert_mistake(
        usp_space_add_runtime_code(usp_self_space(), &(usp_runtime_code){.length = 1}, &error),
        FORGOTTEN);
    assert_ok(usp_profile_create(&(usp_profile_options){0}, &profile, &error));
    assert_mistake(usp_profile_add(profile, &(usp_sample){.count = 2}, &error), FORGOTTEN);
    assert_mistake(usp_profile_write(profile, &(usp_write_options){.path = "a"}, &error),
                   FORGOTTEN);
    usp_profile_destroy(profile);
}

TEST(what_this_version_does_not_know_is_refused) {
    usp_finder *finder;
    usp_profile *profile;
    usp_module *module;
    assert_mistake(usp_finder_create(&(usp_finder_options){sizeof(usp_finder_options), 0x4000},
                                     &finder, &error),
                   UNKNOWN);
    assert_mistake(usp_profile_create(&(usp_profile_options){sizeof(usp_profile_options), 0x4000},
                                      &profile, &error),
                   UNKNOWN);
    assert_mistake(
        usp_self_init_with(&(usp_self_options){sizeof(usp_self_options), 0x4000}, &error), UNKNOWN);
    assert_mistake(
        usp_sampler_run(&(usp_sampler_options){sizeof(usp_sampler_options), 0x4000}, NULL, &error),
        UNKNOWN);
    assert_mistake(usp_module_declare(&(usp_module_info){sizeof(usp_module_info), .flags = 0x4000},
                                      &module, &error),
                   UNKNOWN);
    struct {
        usp_profile_options known;
        uint64_t later;
    } newer = {{sizeof newer}, 0};
    assert_ok(usp_profile_create(&newer.known, &profile, &error));
    usp_profile_destroy(profile);
    newer.later = 1;
    assert_mistake(usp_profile_create(&newer.known, &profile, &error), "does not know");
}

static void assert_walk_refused(usp_walk_options options, const char *words) {
    usp_registers registers;
    usp_self_registers(&registers);
    uint64_t pcs[4];
    usp_stop stops[2];
    usp_cursor cursor;
    assert_int_equal(usp_walk(usp_self_space(), &registers, &options, pcs, 4, &stops[0]), 0);
    assert_int_equal(usp_cursor_init(&cursor, usp_self_space(), &registers, &options),
                     USP_ERROR_ARGUMENT);
    usp_cursor_stop(&cursor, &stops[1]);
    for (size_t i = 0; i < 2; i++) {
        char text[256];
        assert_string_equal(usp_stop_reason_name(stops[i].reason), "bad-argument");
        usp_stop_describe(usp_self_space(), &stops[i], text, sizeof text);
        assert_contains(text, words);
    }
}

TEST(a_walk_names_the_mistake_in_its_stop) {
    assert_ok(usp_self_init());
    assert_walk_refused((usp_walk_options){.flags = USP_WALK_NO_SCAN}, FORGOTTEN);
    assert_walk_refused((usp_walk_options){sizeof(usp_walk_options), 0x4000}, "a flag");
}

TEST(all_zeros_mean_the_defaults) {
    assert_ok(usp_self_init_with(&(usp_self_options){0}, &error));
    usp_cache_stats stats = {0};
    usp_space_cache_stats(usp_self_space(), &stats);
    assert_in_range(stats.bytes, 1 << 18, 1 << 20);
    static uint8_t copy[1 << 16];
    usp_walk_options options = {0};
    usp_registers registers;
    uint64_t pcs[3];
    usp_self_registers(&registers);
    assert_int_equal(usp_walk(usp_self_space(), &registers, &options, pcs, 3, NULL), 3);
    assert_true(usp_self_copy_stack(&registers, copy, sizeof copy, &options));
    assert_ptr_equal(options.stack, copy);
    assert_int_equal(usp_walk(usp_self_space(), &registers, &options, pcs, 3, NULL), 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_forgotten_size_is_refused),
        cmocka_unit_test(what_this_version_does_not_know_is_refused),
        cmocka_unit_test(a_walk_names_the_mistake_in_its_stop),
        cmocka_unit_test(all_zeros_mean_the_defaults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
