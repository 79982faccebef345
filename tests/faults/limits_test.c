/* The limits of walks and of what embedders hand in. */
#include "base/inflate.h"
#include "support/test.h"

#include <stdlib.h>
#include <unistd.h>

enum { CODE = 0x10000, STACK = 0x7000000, ROOM = 1000 };

static usp_runtime_result switch_downward(void *context, usp_registers *registers) {
    (void)context;
    usp_registers_set(registers, USP_X86_64_RSP, registers->value[USP_X86_64_RSP] - 0x1000);
    return USP_RUNTIME_STEPPED;
}

static usp_runtime_result stay_on_the_spot(void *context, usp_registers *registers) {
    (void)context;
    usp_registers_set(registers, USP_X86_64_RIP, registers->value[USP_X86_64_RIP] ^ 8);
    return USP_RUNTIME_STEPPED;
}

static usp_space *empty_space(void) {
    usp_space *space;
    usp_space_options options = {.size = sizeof options, .cpu = USP_CPU_X86_64};
    assert_ok(usp_space_create(&options, &space, &error));
    return space;
}

static void assert_stops_after(usp_runtime_step_fn step, size_t steps, const char *cause) {
    usp_space *space = empty_space();
    usp_runtime_code code = {sizeof code, USP_RUNTIME_CALLBACK, CODE, 64, .step = step};
    assert_ok(usp_space_add_runtime_code(space, &code, &error));
    usp_registers registers;
    usp_registers_init(&registers, USP_CPU_X86_64);
    usp_registers_set_frame(&registers, CODE + 20, STACK, 0);
    uint64_t pcs[ROOM];
    usp_stop stop;
    assert_int_equal(usp_walk(space, &registers, NULL, pcs, ROOM, &stop), 1 + steps);
    assert_int_equal(stop.reason, USP_STOP_NO_PROGRESS);
    assert_contains(stop.cause, cause);
    usp_space_destroy(space);
}

TEST(stack_switches) {
    assert_stops_after(switch_downward, 64, "switched stacks 64 times");
}

TEST(steps_that_read_no_stack) {
    assert_stops_after(stay_on_the_spot, 8, "without reading the stack");
}

TEST(tables_of_generated_code) {
    usp_space *space = empty_space();
    usp_runtime_code code = {sizeof code, USP_RUNTIME_EH_FRAME, CODE, 64,
                             .table_size = (256 << 20) + 1};
    usp_error error;
    assert_int_equal(usp_space_add_runtime_code(space, &code, &error), USP_ERROR_ARGUMENT);
    assert_contains(error.message, "256 MiB");
    usp_space_destroy(space);
}

TEST(compressed_sections) {
    static const uint8_t packed[1000];
    usp_arena arena = {0};
    usp_span bytes;
    assert_int_equal(usp_inflate(&arena, USP_ZLIB, USP_SPAN_OF(packed), 1033 * sizeof packed + 1000,
                                 &bytes, NULL),
                     USP_ERROR_LIMIT);
    assert_int_equal(
        usp_inflate(&arena, USP_ZSTD, (usp_span){packed, 1 << 30}, USP_BIT(32), &bytes, NULL),
        USP_ERROR_LIMIT);
    assert_null(arena.blocks);
}

TEST(stack_tables) {
    usp_stack_table *table;
    usp_stack_table_options options = {sizeof options, (1 << 28) + 1};
    assert_int_equal(usp_stack_table_create(&options, &table, NULL), USP_ERROR_LIMIT);
}

static usp_status note_sample(void *last, const usp_sample *sample, usp_error *error) {
    (void)error;
    *(usp_sample *)last = *sample;
    return USP_OK;
}

TEST(frames_of_a_recorded_sample) {
    static const usp_sample_frame frames[65537];
    usp_sample sample = {sizeof sample, USP_STOP_COMPLETE, .frames = frames, .frame_count = 65537};
    char path[] = "/tmp/unspool-limit-XXXXXX";
    close(mkstemp(path));
    usp_recorder *recorder;
    assert_ok(usp_recorder_create(path, USP_UNIT_EVENTS, &recorder, &error));
    assert_ok(usp_recorder_add(recorder, &sample, &error));
    assert_ok(usp_recorder_close(recorder, &error));
    usp_read_options options = {sizeof options, .on_sample = note_sample, .context = &sample};
    assert_ok(usp_read_samples(path, &options, NULL, &error));
    unlink(path);
    assert_int_equal(sample.frame_count, 65536);
    assert_int_equal(sample.stop, USP_STOP_FRAME_LIMIT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stack_switches),
        cmocka_unit_test(steps_that_read_no_stack),
        cmocka_unit_test(tables_of_generated_code),
        cmocka_unit_test(compressed_sections),
        cmocka_unit_test(stack_tables),
        cmocka_unit_test(frames_of_a_recorded_sample),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
