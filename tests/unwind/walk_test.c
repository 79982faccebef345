/* Walks over stacks that are literal arrays, through tables written by hand. */
#include "support/test.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>

/* Each function is 0x100 bytes of nops with a call that ends at 0x10 and one that ends at 0x100. */
enum {
    CODE = 0x10000,
    SMALL = CODE,          /* cfa = rsp + 16 */
    LARGE = CODE + 0x100,  /* cfa = rsp + 8 at its first byte, then rsp + 32 with rbx saved */
    FRAMED = CODE + 0x200, /* cfa = rbp + 16 */
    BY_RBX = CODE + 0x300, /* cfa = rbx + 8 */
    STUCK = CODE + 0x400,  /* cfa = rsp, and the return address stays */
    ROOT = CODE + 0x500,
    BARE = CODE + 0x600, /* No table. */
    TABLE = 0x20000,
    STACK = 0x70000,
    RETURN = 0x10
};

static uint8_t code[0x700], table[512];
static size_t table_size;

static void put(const void *bytes, size_t size) {
    memcpy(table + table_size, bytes, size);
    table_size += size;
}

static void describe(uint32_t start, const char *program, size_t size) {
    uint32_t head[] = {(uint32_t)size + 13, (uint32_t)table_size + 4, start, 0x100};
    put(head, sizeof head);
    put("", 1);
    put(program, size);
}

#define DESCRIBE(start, program) describe(start, program, sizeof(program) - 1)

static void write_tables(uint8_t small_frame) {
    table_size = 0;
    put("\x12\0\0\0\0\0\0\0\1zR\0\1\x78\x10\1\3\x0c\7\x08\x90\1", 22);
    describe(SMALL, (const char[]){0x0e, (char)small_frame}, 2);
    DESCRIBE(LARGE, "\x41\x0e\x20\x83\x02");
    DESCRIBE(FRAMED, "\x0c\x06\x10\x86\x02");
    DESCRIBE(BY_RBX, "\x0d\x03");
    DESCRIBE(STUCK, "\x0e\0\x09\x10\x10");
    DESCRIBE(ROOT, "\x07\x10");
}

static size_t read_memory(void *context, uint64_t address, void *buffer, size_t size) {
    (void)context;
    bool is_code = address < TABLE;
    uint64_t offset = address - (is_code ? CODE : TABLE),
             limit = is_code ? sizeof code : table_size;
    if (offset >= limit)
        return 0;
    size = size < limit - offset ? size : (size_t)(limit - offset);
    memcpy(buffer, (is_code ? code : table) + offset, size);
    return size;
}

static usp_space *space;
static usp_trail *trail;

static void add_code(void) {
    usp_runtime_code range = {sizeof range, USP_RUNTIME_EH_FRAME, CODE, BARE - CODE, "jit", TABLE,
                              table_size};
    assert_ok(usp_space_add_runtime_code(space, &range, &error));
}

static int set_up(void **state) {
    (void)state;
    memset(code, 0x90, sizeof code);
    for (size_t function = 0; function < sizeof code; function += 0x100)
        code[function + RETURN - 5] = code[function + 0x100 - 5] = 0xe8;
    write_tables(16);
    usp_space_options options = {
        .size = sizeof options, .cpu = USP_CPU_X86_64, .read = read_memory};
    assert_ok(usp_space_create(&options, &space, &error));
    assert_ok(usp_trail_create(0, &trail, &error));
    add_code();
    usp_module_info bare = {.size = sizeof bare,
                            .base = BARE,
                            .length = 0x100,
                            .path = "/absent/bare.so",
                            .code_id = "c0de"};
    assert_ok(usp_space_add_module(space, &bare, &error));
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    usp_trail_destroy(trail);
    usp_space_destroy(space);
    return 0;
}

typedef struct {
    uint64_t pc, fp, rbx;
    uint64_t stack[16];
    size_t words, capacity;
    uint32_t flags;
} sample;

/* The frames as "pc/trust ... reason". A cold cursor, a cached walk and one that follows its own
 * trail must all say the same. */
static const char *walk(sample given) {
    static char first[512];
    usp_registers registers;
    usp_registers_init(&registers, USP_CPU_X86_64);
    usp_registers_set_frame(&registers, given.pc, STACK, given.fp);
    usp_registers_set(&registers, USP_X86_64_RBX, given.rbx);
    usp_trust trusts[16];
    usp_walk_options options = {
        sizeof options, 0, given.stack, STACK, 8 * (given.words ? given.words : 16), trail, trusts};
    for (int round = 0; round < 4; round++) {
        char text[sizeof first];
        uint64_t pcs[16];
        usp_stop stop;
        options.flags = given.flags | USP_WALK_MAY_BLOCK | (round == 3 ? USP_WALK_NO_CACHE : 0);
        size_t count =
            usp_walk(space, &registers, &options, pcs, given.capacity ? given.capacity : 16, &stop);
        int length = 0;
        for (size_t i = 0; i < count; i++)
            length += sprintf(text + length, "%x/%s ", (unsigned)(pcs[i] - CODE),
                              usp_trust_name(trusts[i]));
        (void)sprintf(text + length, "%s", usp_stop_reason_name(stop.reason));
        if (round)
            assert_string_equal(text, first);
        memcpy(first, text, sizeof first);
    }
    return first;
}

#define assert_walk(expected, ...) assert_string_equal(walk((sample){__VA_ARGS__}), expected)

TEST(tables_lead_to_the_outermost_frame) {
    assert_walk("8/context 110/cfi 210/cfi 510/cfi complete", SMALL + 8, STACK + 64,
                .stack = {0, LARGE + RETURN, 0, 0, 0, FRAMED + RETURN, 0, 0, 0, ROOT + RETURN});
}

/* SMALL ends with a call that does not return, so its return address is LARGE's first byte. */
TEST(a_sampled_pc_and_a_return_address_have_their_own_rules) {
    for (int round = 0; round < 2; round++) {
        assert_walk("100/context 510/cfi complete", LARGE, .stack = {ROOT + RETURN});
        assert_walk("8/context 100/cfi 510/cfi complete", SMALL + 8,
                    .stack = {0, LARGE, SMALL + RETURN, ROOT + RETURN});
    }
}

TEST(a_bulk_walk_restarts_for_a_register_that_it_dropped) {
    assert_walk(
        "8/context 110/cfi 310/cfi 510/cfi complete", SMALL + 8,
        .stack = {0, LARGE + RETURN, 0, 0, STACK + 72, BY_RBX + RETURN, 0, 0, 0, ROOT + RETURN});
}

TEST(a_trail_notices_a_changed_frame_pointer) {
#define FRAMES(fp) \
    {0, SMALL + RETURN, 0, FRAMED + RETURN, fp, FRAMED + RETURN, \
     0, ROOT + RETURN,  0, SMALL + RETURN,  0,  ROOT + RETURN}
    assert_walk("8/context 10/cfi 210/cfi 210/cfi 510/cfi complete", SMALL + 8, STACK + 32,
                .stack = FRAMES(STACK + 48));
    assert_walk("8/context 10/cfi 210/cfi 210/cfi 10/cfi 510/cfi complete", SMALL + 8, STACK + 32,
                .stack = FRAMES(STACK + 64));
}

TEST(a_trail_does_not_outlive_its_rules) {
#define CHAIN {0, SMALL + RETURN, 0, SMALL + RETURN, 0, SMALL + RETURN, 0, ROOT + RETURN}
    assert_walk("8/context 10/cfi 10/cfi 10/cfi 510/cfi complete", SMALL + 8, .stack = CHAIN);
    assert_ok(usp_space_remove(space, CODE, 1, &error));
    write_tables(32);
    add_code();
    assert_walk("8/context 10/cfi 510/cfi complete", SMALL + 8, .stack = CHAIN);
}

TEST(frame_pointers_cross_code_without_tables) {
    assert_walk("8/context 610/cfi 10/frame-pointer 510/cfi complete", SMALL + 8, STACK + 32,
                .stack = {0, BARE + RETURN, 0, 0, 0, SMALL + RETURN, 0, ROOT + RETURN});
}

/* As from C into Go, whose stack here is the table's spare room. */
TEST(a_chain_may_lead_to_a_lower_stack) {
    const uint64_t high = 0x7000000, other = TABLE + 256, frames[] = {0, ROOT + RETURN};
    memcpy(table + 256, frames, sizeof frames);
    table_size = 256 + sizeof frames;
    uint64_t stack[2] = {0, TABLE + 12}, pcs[4];
    usp_stop stop;
    usp_registers registers;
    usp_registers_init(&registers, USP_CPU_X86_64);
    usp_walk_options options = {sizeof options, USP_WALK_WHOLE_STACK, stack, high, sizeof stack};
    /* Without a table, and with one that knows nothing of the switch and so leads into data. */
    for (int has_table = 0; has_table < 2; has_table++) {
        usp_registers_set_frame(&registers, has_table ? SMALL + 8 : BARE + 0x20, high, other);
        assert_int_equal(usp_walk(space, &registers, &options, pcs, 4, &stop), 2);
        assert_int_equal(pcs[1], ROOT + RETURN);
        assert_int_equal(stop.reason, USP_STOP_COMPLETE);
    }
}

TEST(a_frame_pointer_is_checked) {
    assert_walk("620/context no-unwind-info", BARE + 0x20, STACK,
                .stack = {0, BARE + 0x30, ROOT + RETURN}, .flags = USP_WALK_NO_SCAN);
    assert_walk("620/context no-unwind-info", BARE + 0x20, STACK + 2, .stack = {0, ROOT + RETURN},
                .flags = USP_WALK_NO_SCAN);
    assert_walk("620/context 510/scan guessed", BARE + 0x20, 1,
                .stack = {BARE + 0x30, 7, ROOT + RETURN, BARE + RETURN});
}

TEST(a_zero_ends_a_stack_only_at_its_base) {
    const uint32_t flags = USP_WALK_NO_SCAN | USP_WALK_WHOLE_STACK;
    assert_walk("8/context complete", SMALL + 8, .words = 2, .flags = flags);
    assert_walk("8/context bad-unwind-info", SMALL + 8, .stack = {[9] = ROOT + RETURN},
                .flags = USP_WALK_NO_SCAN);
    assert_walk("8/context 610/cfi no-unwind-info", SMALL + 8, 0,
                .stack = {0, BARE + RETURN, 0, ROOT + RETURN}, .flags = flags);
}

TEST(a_large_frame_does_not_hide_the_frames_above_a_zero) {
    static uint64_t stack[6000] = {[5999] = ROOT + RETURN};
    uint64_t pcs[4];
    usp_stop stop;
    usp_registers registers;
    usp_registers_init(&registers, USP_CPU_X86_64);
    usp_registers_set_frame(&registers, SMALL + 8, STACK, 0);
    usp_walk_options options = {sizeof options, USP_WALK_WHOLE_STACK, stack, STACK, sizeof stack};
    assert_int_equal(usp_walk(space, &registers, &options, pcs, 4, &stop), 1);
    assert_int_equal(stop.reason, USP_STOP_BAD_UNWIND_INFO);
}

TEST(a_stale_word_under_unknown_code_is_no_caller) {
    code[BARE - CODE + 0x1e] = 0xff; /* call rax */
    code[BARE - CODE + 0x1f] = 0xd0;
    assert_walk("40000/context 10/frame-pointer 510/cfi complete", 0x50000, STACK + 8,
                .stack = {BARE + 0x20, 0, SMALL + RETURN, 0, ROOT + RETURN});
}

/* The chain from BARE passes over SMALL's frame, if the word below its record is a live one. */
TEST(a_chain_that_may_skip_a_frame_is_not_complete) {
    assert_walk("8/context 610/cfi 510/frame-pointer complete", SMALL + 8, STACK + 32,
                .stack = {0, BARE + RETURN, 0, 0, 0, ROOT + RETURN}, .flags = USP_WALK_NO_SCAN);
    assert_walk("8/context 610/cfi 510/frame-pointer guessed", SMALL + 8, STACK + 32,
                .stack = {0, BARE + RETURN, 0, STUCK + RETURN, 0, ROOT + RETURN},
                .flags = USP_WALK_NO_SCAN);
    assert_walk("8/context 610/cfi 10/scan 510/cfi guessed", SMALL + 8, STACK + 32,
                .stack = {0, BARE + RETURN, 0, SMALL + RETURN, 0, ROOT + RETURN});
    assert_walk("8/context 610/cfi no-unwind-info", SMALL + 8, STACK + 32,
                .stack = {0, BARE + RETURN, 0, SMALL + RETURN, 0, ROOT + RETURN},
                .flags = USP_WALK_NO_SCAN);
}

/* An interpreter pushes addresses of its own code, which follow no call. */
TEST(an_intact_chain_leads_through_an_interpreter) {
    assert_walk("8/context 10020/cfi 10030/frame-pointer 510/frame-pointer complete", SMALL + 8,
                STACK + 16, .stack = {0, TABLE + 0x20, STACK + 32, TABLE + 0x30, 0, ROOT + RETURN});
}

/* call 1f; ...; 1: mov [rsp], rax; ret */
TEST(a_retpoline_is_left_by_its_caller) {
    code[LARGE - CODE] = 0xc3;
    assert_walk("100/context 510/analysis complete", LARGE, .stack = {BARE + 0x40, ROOT + RETURN});
}

TEST(a_null_call_yields_its_caller) {
    assert_walk("ffff0000/context 10/analysis 510/cfi complete", 0,
                .stack = {SMALL + RETURN, 0, ROOT + RETURN}, .flags = USP_WALK_NO_SCAN);
}

TEST(each_stop_has_its_reason) {
    assert_walk("8/context 110/cfi stack-copy-ended", SMALL + 8,
                .stack = {0, LARGE + RETURN, ROOT + RETURN}, .words = 4);
    assert_walk("308/context memory-unreadable", BY_RBX + 8, .rbx = 0x900000000,
                .flags = USP_WALK_NO_SCAN);
    assert_walk("8/context 40000/cfi no-module", SMALL + 8, 1, .stack = {0, 0x50000});
    assert_walk("408/context no-progress", STUCK + 8, 1);
    assert_walk("8/context 10/cfi frame-limit", SMALL + 8, .stack = CHAIN, .capacity = 2);
    assert_walk("8/context 10/cfi 10/cfi 10/cfi 510/cfi complete", SMALL + 8, .stack = CHAIN,
                .capacity = 5);
}

TEST(a_stop_names_the_module_and_the_remedy) {
    walk((sample){BARE + 0x20, 1});
    char text[400];
    usp_stop stop = {.reason = USP_STOP_NO_UNWIND_INFO, .pc = BARE + 0x20};
    size_t length = usp_stop_describe(space, &stop, text, sizeof text);
    assert_contains(text, "bare.so+0x20");
    assert_contains(text, "/absent/bare.so: No such file");
    assert_contains(text, "Put bare.so with id c0de");
    assert_int_equal(usp_stop_describe(space, &stop, text, 5), length);
    assert_string_equal(text, "At 0");
}

TEST(registers_of_another_cpu_are_refused) {
    usp_registers registers;
    usp_registers_init(&registers, USP_CPU_ARM64);
    usp_registers_set_frame(&registers, SMALL, STACK, 0);
    usp_cursor cursor;
    uint64_t pc;
    assert_int_equal(usp_cursor_init(&cursor, space, &registers, NULL), USP_ERROR_ARGUMENT);
    assert_int_equal(usp_cursor_step(&cursor), USP_STOP_BAD_ARGUMENT);
    assert_int_equal(usp_walk(space, &registers, NULL, &pc, 1, NULL), 0);
    registers.cpu = USP_CPU_X86_64;
    usp_registers_set_frame(&registers, SMALL, STACK, 0);
    assert_int_equal(usp_cursor_init(&cursor, space, &registers,
                                     &(usp_walk_options){sizeof(usp_walk_options), 1 << 20}),
                     USP_ERROR_ARGUMENT);
}

static uint64_t base_of(usp_module *module) {
    usp_module_info info = {.size = sizeof info};
    if (module)
        usp_module_describe(module, &info);
    usp_module_release(module);
    return info.base;
}

TEST(thousands_of_modules_stay_in_order) {
    enum { COUNT = 3001, FIRST = 0x1000000 };
    for (uint64_t i = 0; i < COUNT; i++) {
        usp_module_info info = {
            .size = sizeof info, .base = FIRST + i * 1237 % COUNT * 32, .length = 16};
        assert_ok(usp_space_add_module(space, &info, &error));
        info.base += 15;
        assert_int_equal(usp_space_add_module(space, &info, NULL), USP_ERROR_ARGUMENT);
    }
    assert_ok(usp_space_remove(space, FIRST + 32 * 100 + 15, 32 * 1000, &error));
    for (uint64_t i = 0; i < COUNT; i++) {
        uint64_t base = FIRST + 32 * i;
        assert_int_equal(base_of(usp_space_module_at(space, base + 15)),
                         i >= 100 && i <= 1100 ? 0 : base);
        assert_int_equal(base_of(usp_space_module_at(space, base + 16)), 0);
    }
    assert_int_equal(base_of(usp_space_next_module(space, FIRST + 32 * 99 + 1)), FIRST + 32 * 1101);
}

static atomic_bool is_racing;

/* Whenever the code is there, the stack is whole; when it is not, no caller may be claimed. */
static void *walk_while_racing(void *faults) {
    const uint64_t stack[] = CHAIN;
    usp_walk_options options = {sizeof options, USP_WALK_NO_SCAN, stack, STACK, sizeof stack};
    usp_registers registers;
    usp_registers_init(&registers, USP_CPU_X86_64);
    usp_registers_set_frame(&registers, SMALL + 8, STACK, 1);
    while (atomic_load(&is_racing)) {
        uint64_t pcs[8];
        size_t count = usp_walk(space, &registers, &options, pcs, 8, NULL);
        for (size_t i = 1; i < count; i++)
            *(size_t *)faults += i > 4 || pcs[i] != stack[2 * i - 1];
    }
    return NULL;
}

TEST(modules_come_and_go_under_walkers) {
    pthread_t walker;
    size_t faults = 0;
    atomic_store(&is_racing, true);
    pthread_create(&walker, NULL, walk_while_racing, &faults);
    for (int i = 0; i < 2000; i++) {
        assert_ok(usp_space_remove(space, CODE, 1, &error));
        add_code();
    }
    atomic_store(&is_racing, false);
    pthread_join(walker, NULL);
    assert_int_equal(faults, 0);
}

#define WITH_SPACE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_SPACE(tables_lead_to_the_outermost_frame),
        WITH_SPACE(a_sampled_pc_and_a_return_address_have_their_own_rules),
        WITH_SPACE(a_bulk_walk_restarts_for_a_register_that_it_dropped),
        WITH_SPACE(a_trail_notices_a_changed_frame_pointer),
        WITH_SPACE(a_trail_does_not_outlive_its_rules),
        WITH_SPACE(frame_pointers_cross_code_without_tables),
        WITH_SPACE(a_chain_may_lead_to_a_lower_stack),
        WITH_SPACE(a_frame_pointer_is_checked),
        WITH_SPACE(a_zero_ends_a_stack_only_at_its_base),
        WITH_SPACE(a_large_frame_does_not_hide_the_frames_above_a_zero),
        WITH_SPACE(a_stale_word_under_unknown_code_is_no_caller),
        WITH_SPACE(a_chain_that_may_skip_a_frame_is_not_complete),
        WITH_SPACE(an_intact_chain_leads_through_an_interpreter),
        WITH_SPACE(a_retpoline_is_left_by_its_caller),
        WITH_SPACE(a_null_call_yields_its_caller),
        WITH_SPACE(each_stop_has_its_reason),
        WITH_SPACE(a_stop_names_the_module_and_the_remedy),
        WITH_SPACE(registers_of_another_cpu_are_refused),
        WITH_SPACE(thousands_of_modules_stay_in_order),
        WITH_SPACE(modules_come_and_go_under_walkers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
