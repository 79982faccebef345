/* Tables and registers that no compiler or kernel gives, for which the cache must still not change
 * the answer. */
#include "support/test.h"

#include <stdio.h>

enum {
    CODE = 0x10000,
    CALLED = CODE + 0x10,
    ROOT = CODE + 0x110,
    TABLE = 0x20000,
    STACK = 0x70000
};

static uint8_t table[128];
static size_t table_size;
static usp_space *space;
static usp_trail *trail;

static void put(const void *bytes, size_t size) {
    memcpy(table + table_size, bytes, size);
    table_size += size;
}

static void describe(uint32_t start, const void *program, size_t size) {
    uint32_t head[] = {(uint32_t)size + 13, (uint32_t)table_size + 4, start, 0x100};
    put(head, sizeof head);
    put("", 1);
    put(program, size);
}

static size_t read_table(void *context, uint64_t address, void *buffer, size_t size) {
    (void)context;
    if (address - TABLE > table_size - size || size > table_size)
        return 0;
    memcpy(buffer, table + (address - TABLE), size);
    return size;
}

/* Two functions: one with this program, and an outermost one. */
static void start(usp_cpu cpu, const char *program) {
    uint8_t factor = cpu == USP_CPU_X86 ? 0x7c : 0x78;
    uint8_t returns = cpu == USP_CPU_X86 ? 8 : cpu == USP_CPU_X86_64 ? 16 : 30;
    uint8_t cie[] = {18,      0, 0,   0,    0, 0, 0,
                     0,       1, 'z', 'R',  0, 1, factor,
                     returns, 1, 3,   0x0c, 4, 8, 0x80 | returns,
                     1};
    table_size = 0;
    put(cie, sizeof cie);
    describe(CODE, program, strlen(program));
    describe(CODE + 0x100, (uint8_t[]){0x07, returns}, 2);
    usp_space_options options = {.size = sizeof options, .cpu = cpu, .read = read_table};
    usp_runtime_code code = {sizeof code, USP_RUNTIME_EH_FRAME, CODE, 0x200, "", TABLE, table_size};
    assert_ok(usp_space_create(&options, &space, &error));
    assert_ok(usp_space_add_runtime_code(space, &code, &error));
    assert_ok(usp_trail_create(0, &trail, &error));
}

static int finish(void **state) {
    (void)state;
    usp_trail_destroy(trail);
    usp_space_destroy(space);
    return 0;
}

typedef struct {
    uint64_t pc, sp, fp;
    const void *stack;
    uint64_t stack_address, stack_size;
} sample;

/* The frames and the reason for stopping: without the cache, with it, and with a trail too. */
static const char *walk(sample given) {
    static char cold[128];
    usp_registers registers;
    usp_registers_init(&registers, usp_space_cpu(space));
    usp_registers_set_frame(&registers, given.pc, given.sp, given.fp);
    registers.flags = USP_REGISTERS_AFTER_CALL;
    for (int round = 0; round < 5; round++) {
        uint32_t flags = USP_WALK_NO_SCAN | USP_WALK_WHOLE_STACK | (round ? 0 : USP_WALK_NO_CACHE);
        usp_walk_options options = {sizeof options,   flags,
                                    given.stack,      given.stack_address,
                                    given.stack_size, round > 2 ? trail : NULL};
        char warm[sizeof cold], *text = round ? warm : cold;
        uint64_t pcs[8];
        usp_stop stop;
        size_t count = usp_walk(space, &registers, &options, pcs, 8, &stop);
        int length = 0;
        for (size_t i = 0; i < count; i++)
            length += sprintf(text + length, "%x ", (unsigned)(pcs[i] - CODE));
        (void)sprintf(text + length, "%s", usp_stop_reason_name(stop.reason));
        assert_string_equal(text, cold);
    }
    return cold;
}

#define assert_walk(expected, ...) assert_string_equal(walk((sample){__VA_ARGS__}), expected)

TEST(a_register_saved_2_gib_away_opens_no_way_below_the_stack) {
    start(USP_CPU_X86_64, "\x0c\x06\x10\x86\x02\x83\x80\x80\x80\x80\x01");
    const uint64_t words[] = {STACK + 8, CALLED, 0, ROOT, 0};
    assert_walk("10 10 no-unwind-info", CALLED, STACK, STACK - 8, words + 1, STACK, 32);
}

TEST(a_walk_does_not_vouch_for_the_address_that_it_starts_from) {
    start(USP_CPU_ARM64, "\x0c\x1f\x10");
    const uint64_t words[] = {0, CALLED + 2, 0, ROOT, 0};
    assert_walk("12 110 complete", CALLED + 2, STACK + 16, 0, words, STACK, sizeof words);
    assert_walk("10 bad-unwind-info", CALLED, STACK, 0, words, STACK, sizeof words);
}

TEST(x86_has_no_stack_above_4_gib) {
    start(USP_CPU_X86, "");
    const uint32_t words[] = {0, CALLED, 0, CALLED, 0, ROOT};
    const uint64_t sp = UINT32_MAX - 7;
    assert_walk("10 10 memory-unreadable", CALLED, sp, 0, words, sp, sizeof words);
}

TEST(x86_registers_have_no_upper_half) {
    start(USP_CPU_X86, "");
    const uint32_t words[] = {0, CALLED, 0, ROOT, 0};
    const uint64_t sp = 0xffd00000, sign = (uint64_t)UINT32_MAX << 32;
    assert_walk("10 10 110 complete", CALLED, sign | sp, 0, words, sp, sizeof words);
    assert_walk("10 memory-unreadable", CALLED, sign | sp, 0, words, sign | sp, sizeof words);
}

#define WITH_SPACE(test) cmocka_unit_test_teardown(test, finish)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_SPACE(a_register_saved_2_gib_away_opens_no_way_below_the_stack),
        WITH_SPACE(a_walk_does_not_vouch_for_the_address_that_it_starts_from),
        WITH_SPACE(x86_has_no_stack_above_4_gib),
        WITH_SPACE(x86_registers_have_no_upper_half),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
