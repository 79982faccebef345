/* Profiles and recordings of samples whose every field is known. */
#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char written[1 << 16];

static usp_status append(void *context, const void *bytes, size_t size) {
    (void)context;
    strncat(written, bytes, size);
    return USP_OK;
}

static const char *text_of(usp_profile *profile, usp_profile_format format, usp_unit unit) {
    usp_write_options options = {sizeof options, format, unit, .write = append};
    *written = 0;
    assert_ok(usp_profile_write(profile, &options, &error));
    return written;
}

/* Each letter is a function, the outermost first. */
static usp_sample sample_of(const char *stack, uint64_t count, usp_stop_reason stop) {
    static usp_sample_frame frames[8];
    static char names[8][2];
    size_t depth = strlen(stack);
    for (size_t i = 0; i < depth; i++) {
        names[i][0] = stack[depth - 1 - i];
        frames[i] = (usp_sample_frame){.offset = i + count, .name = names[i]};
    }
    return (usp_sample){sizeof(usp_sample), stop,
                        .count = count,     .weight = 100 * count,
                        .frames = frames,   .frame_count = depth};
}

static usp_status add_to(void *profile, const usp_sample *sample, usp_error *error) {
    return usp_profile_add(profile, sample, error);
}

static usp_status record_to(void *recorder, const usp_sample *sample, usp_error *error) {
    return usp_recorder_add(recorder, sample, error);
}

static const char folded[] = "a 4\na;b 2\na;b;a 6\nc;b 8\n";

static void add_samples(usp_sample_fn add, void *context) {
    static const char *const stacks[] = {"aba", "ab", "", "a", "aba", "", "", "cb"};
    for (uint64_t i = 0; i < 8; i++) {
        usp_sample sample =
            sample_of(stacks[i], i + 1, i == 7 ? USP_STOP_STACK_COPY_ENDED : USP_STOP_COMPLETE);
        if (sample.frame_count)
            assert_ok(add(context, &sample, &error));
    }
}

TEST(stacks_add_up_and_recursion_counts_once) {
    usp_profile *profile;
    assert_ok(usp_profile_create(NULL, &profile, &error));
    add_samples(add_to, profile);
    assert_string_equal(text_of(profile, USP_PROFILE_FOLDED, USP_UNIT_CPU_NS), folded);
    assert_contains(text_of(profile, USP_PROFILE_FOLDED, USP_UNIT_BYTES), "a;b;a 600\n");
    usp_profile_summary summary = {.size = sizeof summary};
    assert_ok(usp_profile_summarize(profile, &summary, &error));
    assert_int_equal(summary.count, 20);
    assert_int_equal(summary.complete, 12);
    assert_string_equal(summary.functions[1].name, "a");
    assert_int_equal(summary.functions[1].self_count, 10);
    assert_int_equal(summary.functions[1].total_count, 12);
    assert_int_equal(summary.stop_count, 1);
    assert_contains(summary.stops[0].remedy, "too short");
    usp_profile_destroy(profile);
}

TEST(names_stay_text) {
    usp_profile *profile;
    assert_ok(usp_profile_create(NULL, &profile, &error));
    usp_sample_frame frame = {.name = "</script>\"\\;\n\xff\xc3\xa9"};
    usp_sample sample = {sizeof sample, .frames = &frame, .frame_count = 1};
    assert_ok(usp_profile_add(profile, &sample, &error));
    assert_string_equal(text_of(profile, USP_PROFILE_FOLDED, 0),
                        "</script>\"\\:\xef\xbf\xbd\xef\xbf\xbd\xc3\xa9 1\n");
    const char *json = "\"\\u003c/script>\\\"\\\\;\xef\xbf\xbd\xef\xbf\xbd\xc3\xa9\"";
    assert_contains(text_of(profile, USP_PROFILE_SPEEDSCOPE, 0), json);
    assert_contains(text_of(profile, USP_PROFILE_FLAME_GRAPH, 0), json);
    usp_profile_destroy(profile);
}

static void provide_publics(void *context, const usp_module_info *module, usp_file_kind kind,
                            usp_request *request) {
    static const char text[] = "MODULE Linux x86_64 1230 app\nPUBLIC 10 0 last\n";
    (void)context, (void)module;
    if (kind == USP_FILE_BREAKPAD)
        assert_ok(usp_request_offer_bytes(request, "app.sym", text, sizeof text - 1, &error));
}

TEST(a_name_that_is_only_the_nearest_is_marked) {
    usp_symbolizer_options names = {sizeof names, .provider = provide_publics};
    usp_profile_options options = {.size = sizeof options};
    usp_module_info info = {sizeof info, .name = "app", .debug_id = "1230"};
    usp_sample_frame frame = {.offset = 0x7000000};
    usp_sample sample = {sizeof sample, .frames = &frame, .frame_count = 1};
    usp_profile *profile;
    assert_ok(usp_symbolizer_create(&names, &options.symbolizer, &error));
    assert_ok(usp_module_declare(&info, &frame.module, &error));
    assert_ok(usp_profile_create(&options, &profile, &error));
    assert_ok(usp_profile_add(profile, &sample, &error));
    assert_string_equal(text_of(profile, USP_PROFILE_FOLDED, 0), "last (nearest) 1\n");
    usp_profile_destroy(profile);
    usp_module_release(frame.module);
    usp_symbolizer_destroy(options.symbolizer);
}

static usp_status read_back(const char *path, usp_read_summary *summary) {
    usp_profile *profile;
    assert_ok(usp_profile_create(NULL, &profile, &error));
    usp_read_options options = {sizeof options, .on_sample = add_to, .context = profile};
    usp_status status = usp_read_samples(path, &options, summary, NULL);
    text_of(profile, USP_PROFILE_FOLDED, 0);
    usp_profile_destroy(profile);
    return status;
}

TEST(a_recording_is_read_up_to_any_cut) {
    char path[] = "/tmp/unspool-recording-XXXXXX";
    int file = mkstemp(path);
    usp_recorder *recorder;
    assert_ok(usp_recorder_create(path, USP_UNIT_WALL_NS, &recorder, &error));
    add_samples(record_to, recorder);
    assert_ok(usp_recorder_flush(recorder, 42, &error));
    assert_ok(usp_recorder_close(recorder, &error));
    usp_read_summary summary = {.size = sizeof summary};
    assert_int_equal(read_back(path, &summary), USP_OK);
    assert_string_equal(written, folded);
    assert_true(summary.unit == USP_UNIT_WALL_NS && summary.lost == 42 && !summary.is_cut);

    unsigned losses = 0;
    for (off_t size = lseek(file, 0, SEEK_END); size-- > 16;) {
        uint64_t before = summary.samples;
        assert_int_equal(ftruncate(file, size), 0);
        assert_int_equal(read_back(path, &summary), USP_OK);
        assert_true(summary.is_cut && summary.samples <= before);
        losses += summary.samples < before;
    }
    assert_int_equal(losses, 5);
    close(file);
    unlink(path);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stacks_add_up_and_recursion_counts_once),
        cmocka_unit_test(names_stay_text),
        cmocka_unit_test(a_name_that_is_only_the_nearest_is_marked),
        cmocka_unit_test(a_recording_is_read_up_to_any_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
