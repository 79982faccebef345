/* Speed never changes an answer. A simulated program calls and returns at random, leaving stale
 * frames behind, and each of its stacks is walked with the cache and a trail, and with neither. */
#include "support/test.h"

#include <stdbool.h>
#include <stdlib.h>

enum { CODE = 0x10000, FUNCTION_SIZE = 32, FUNCTIONS = 600, TABLE = 0x800000, STACK = 0x4000000 };
enum { STACK_SIZE = 1 << 17, DEEPEST = 160, MOVES = 20000 };

typedef enum { FIXED, SAVES_FP, LARGE, FRAMED, ODDLY_FRAMED, BY_REGISTER, GENERATED, ROOT } style;

typedef struct {
    usp_cpu cpu;
    unsigned word;
    uint8_t sp, fp, base, returns; /* As DWARF numbers them, which for these is as we do. */
} machine;

typedef struct {
    uint64_t pc, sp, fp, base;
} frame;

static machine cpu;
static uint8_t table[FUNCTIONS * 40], stack[STACK_SIZE];
static size_t table_size;
static frame frames[DEEPEST];
static size_t depth;
static uint64_t seed;

static unsigned roll(unsigned sides) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(seed >> 33) % sides;
}

static style style_of(unsigned function) {
    static const style rarer[] = {LARGE, FRAMED, FRAMED, FRAMED, ODDLY_FRAMED, BY_REGISTER};
    if (function == 0 || function == FUNCTIONS - 1)
        return function ? GENERATED : ROOT;
    return function % 24 > 17 ? rarer[function % 24 - 18] : function % 3 ? FIXED : SAVES_FP;
}

static style style_at(uint64_t pc) {
    return style_of((unsigned)(pc - CODE) / FUNCTION_SIZE);
}

/* In words. Few sizes, so that different stacks often have frames in the same places. */
static unsigned size_of(unsigned function) {
    return style_of(function) == LARGE ? 300 : 4 + function % 4 / 2 * 2;
}

/* In words below the CFA. Only on arm64 can it be anywhere in the frame. */
static unsigned return_slot_of(unsigned function) {
    return cpu.cpu == USP_CPU_ARM64 && style_of(function) == FIXED && function % 2 ? 3 : 1;
}

static void put(const void *bytes, size_t size) {
    memcpy(table + table_size, bytes, size);
    table_size += size;
}

/* Another build of the program has the same addresses, but larger frames. */
static void describe(unsigned function, bool is_other_build) {
    enum { DEF_CFA_SF = 0x12, OFFSET = 0x80, UNDEFINED = 0x07 };
    style kind = style_of(function);
    uint8_t base = kind == BY_REGISTER              ? cpu.base
                   : kind >= FRAMED && kind != ROOT ? cpu.fp
                                                    : cpu.sp;
    int words = kind == ODDLY_FRAMED ? 4 : base == cpu.sp ? (int)size_of(function) : 2;
    words += is_other_build && kind == SAVES_FP ? 2 : 0;
    uint8_t program[8] = {DEF_CFA_SF,
                          base,
                          (uint8_t)(-words | 0x80),
                          (uint8_t)(-words >> 7 & 0x7f),
                          OFFSET | cpu.returns,
                          (uint8_t)return_slot_of(function)};
    uint8_t saved = kind == BY_REGISTER ? cpu.base : cpu.fp;
    if (kind == ROOT)
        memcpy(program + 6, (uint8_t[]){UNDEFINED, cpu.returns}, 2);
    else if (kind != FIXED && kind != LARGE)
        memcpy(program + 6, (uint8_t[]){OFFSET | saved, 2}, 2);
    uint32_t head[] = {13 + sizeof program, (uint32_t)table_size + 4,
                       CODE + function * FUNCTION_SIZE, FUNCTION_SIZE};
    put(head, sizeof head);
    put("", 1);
    put(program, sizeof program);
}

static size_t read_table(void *context, uint64_t address, void *buffer, size_t size) {
    (void)context;
    if (address - TABLE > table_size - size || size > table_size)
        return 0;
    memcpy(buffer, table + (address - TABLE), size);
    return size;
}

static void load_code(usp_space *space, bool is_other_build) {
    uint8_t cie[] = {13,          0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, -cpu.word & 0x7f,
                     cpu.returns, 1, 3};
    table_size = 0;
    put(cie, sizeof cie);
    for (unsigned function = 0; function < FUNCTIONS - 1; function++)
        describe(function, is_other_build);
    const uint64_t length = (uint64_t)(FUNCTIONS - 1) * FUNCTION_SIZE;
    usp_runtime_code tables = {sizeof tables, USP_RUNTIME_EH_FRAME, CODE, length, "", TABLE,
                               table_size};
    usp_runtime_code chained = {sizeof chained, USP_RUNTIME_FRAME_POINTER, CODE + length,
                                FUNCTION_SIZE};
    assert_ok(usp_space_remove(space, CODE, length + FUNCTION_SIZE, &error));
    assert_ok(usp_space_add_runtime_code(space, &tables, &error));
    assert_ok(usp_space_add_runtime_code(space, &chained, &error));
}

static usp_space *make_space(uint32_t cache_bytes, bool is_other_build) {
    usp_space *space;
    usp_space_options options = {
        .size = sizeof options, .cpu = cpu.cpu, .cache_bytes = cache_bytes, .read = read_table};
    assert_ok(usp_space_create(&options, &space, &error));
    load_code(space, is_other_build);
    return space;
}

static void store(uint64_t address, uint64_t value) {
    memcpy(stack + (address - STACK), &value, cpu.word);
}

static void call(unsigned function) {
    frame caller = frames[depth - 1], callee = caller;
    style kind = style_of(function);
    uint64_t cfa = caller.sp, word = cpu.word;
    callee.pc = CODE + function * FUNCTION_SIZE + 4 + 4 * roll(2);
    callee.sp = cfa - size_of(function) * word - (kind >= FRAMED ? 2 * word * roll(2) : 0);
    store(cfa - return_slot_of(function) * word, caller.pc);
    if (kind != FIXED && kind != LARGE)
        store(cfa - 2 * word, kind == BY_REGISTER ? caller.base : caller.fp);
    if (kind == BY_REGISTER)
        callee.base = cfa - 2 * word;
    else if (kind != FIXED && kind != LARGE)
        callee.fp = kind == SAVES_FP ? roll(9) : cfa - (kind == ODDLY_FRAMED ? 4 : 2) * word;
    frames[depth++] = callee;
}

/* Mostly among a few functions, so that stacks repeat. */
static void move(void) {
    for (unsigned left = roll(4) ? roll(4) : roll(30); left && depth > 1; left--)
        depth--;
    for (unsigned left = roll(4) ? roll(5) : roll(30); left && depth < DEEPEST; left--) {
        unsigned function = 1 + roll(roll(8) ? 4 : roll(4) ? 24 : FUNCTIONS - 2);
        if (frames[depth - 1].sp > STACK + 4096)
            call(!roll(200) ? FUNCTIONS - 1 : function);
    }
}

typedef struct {
    size_t count;
    usp_stop stop;
    uint64_t pcs[DEEPEST + 1];
    usp_trust trusts[DEEPEST + 1];
    uint8_t flags[DEEPEST + 1];
} result;

static void walk(usp_space *space, usp_walk_options options, size_t capacity, result *out) {
    frame top = frames[depth - 1];
    usp_registers registers;
    usp_registers_init(&registers, cpu.cpu);
    usp_registers_set_frame(&registers, top.pc, top.sp, top.fp);
    usp_registers_set(&registers, cpu.base, top.base);
    registers.flags = depth % 2 || style_at(top.pc) == GENERATED ? USP_REGISTERS_AFTER_CALL : 0;
    out->count = usp_walk(space, &registers, &options, out->pcs, capacity, &out->stop);
}

/* In a block of its exact size, so that a sanitizer sees a read beyond it. */
static void *cut_copy(usp_walk_options *options) {
    options->flags &= ~(uint32_t)USP_WALK_WHOLE_STACK;
    options->stack_address = frames[depth - 1].sp;
    options->stack_size = 1 + roll((unsigned)(STACK + STACK_SIZE - options->stack_address));
    void *copy = malloc((size_t)options->stack_size);
    assert_non_null(copy);
    options->stack = copy;
    return memcpy(copy, stack + (options->stack_address - STACK), (size_t)options->stack_size);
}

static void compare(usp_space *space, usp_trail *trail, bool is_sound) {
    result fast, cold;
    size_t capacity = roll(5) ? DEEPEST + 1 : roll(roll(2) ? DEEPEST : 4);
    bool has_trusts = !roll(4), has_flags = !roll(4);
    usp_walk_options options = {sizeof options,
                                USP_WALK_NO_SCAN | USP_WALK_WHOLE_STACK,
                                stack,
                                STACK,
                                STACK_SIZE,
                                trail,
                                has_trusts ? fast.trusts : NULL,
                                has_flags ? fast.flags : NULL};
    if (!is_sound)
        options.flags ^= roll(8) & (USP_WALK_NO_SCAN | USP_WALK_NO_FRAME_POINTERS);
    void *copy = is_sound || roll(3) ? NULL : cut_copy(&options);
    walk(space, options, capacity, &fast);
    options.flags |= USP_WALK_NO_CACHE;
    options.trail = NULL;
    options.trusts = cold.trusts;
    options.frame_flags = cold.flags;
    walk(space, options, capacity, &cold);
    free(copy);
    assert_int_equal(fast.count, cold.count);
    assert_memory_equal(fast.pcs, cold.pcs, cold.count * sizeof *cold.pcs);
    assert_memory_equal(fast.trusts, cold.trusts, has_trusts ? cold.count : 0);
    assert_memory_equal(fast.flags, cold.flags, has_flags ? cold.count : 0);
    assert_int_equal(fast.stop.reason, cold.stop.reason);
    assert_int_equal(fast.stop.flags, cold.stop.flags);
    assert_int_equal(fast.stop.pc, cold.stop.pc);
    assert_int_equal(fast.stop.address, cold.stop.address);
    if (!is_sound || capacity < depth)
        return;
    assert_int_equal(fast.stop.reason, USP_STOP_COMPLETE);
    assert_int_equal(fast.count, depth);
    for (size_t i = 0; i < depth; i++)
        assert_int_equal(fast.pcs[i], frames[depth - 1 - i].pc);
}

/* Puts a pc, or an address on the stack, where a frame has its return address or saved register. */
static void compare_damaged(usp_space *space, usp_trail *trail) {
    frame victim = frames[roll((unsigned)depth)], source = frames[roll((unsigned)depth)];
    uint64_t address = victim.sp - cpu.word * (1 + (uint64_t)roll(3));
    uint8_t before[8];
    memcpy(before, stack + (address - STACK), cpu.word);
    store(address, roll(3) ? source.pc : source.sp);
    compare(space, trail, false);
    memcpy(stack + (address - STACK), before, cpu.word);
}

/* A step by frame pointer loses the other registers, so such a stack may not be walked whole. */
static bool has_generated_frame(void) {
    for (size_t i = 0; i < depth; i++)
        if (style_at(frames[i].pc) == GENERATED)
            return true;
    return false;
}

static void simulate(machine simulated) {
    cpu = simulated;
    /* With the least memory, entries are evicted and deep stacks overflow the trail. */
    for (unsigned is_small = 0; is_small < 2; is_small++) {
        usp_space *space = make_space(is_small, false), *other = make_space(is_small, true);
        usp_trail *trail;
        assert_ok(usp_trail_create(is_small, &trail, &error));
        frames[0] = (frame){CODE + 4, STACK + STACK_SIZE - 64};
        depth = 1;
        seed = cpu.cpu + 10 * is_small;
        for (unsigned i = 0; i < MOVES / 2; i++) {
            move();
            compare(space, trail, !has_generated_frame());
            if (!roll(4))
                compare_damaged(space, trail);
            if (!roll(50))
                compare(other, trail, false);
            if (!roll(500)) {
                load_code(space, true);
                compare(space, trail, false);
                load_code(space, false);
            }
        }
        usp_trail_destroy(trail);
        usp_space_destroy(other);
        usp_space_destroy(space);
    }
}

TEST(x86_64) {
    simulate((machine){USP_CPU_X86_64, 8, 7, 6, 3, 16});
}

TEST(x86) {
    simulate((machine){USP_CPU_X86, 4, 4, 5, 3, 8});
}

TEST(arm64) {
    simulate((machine){USP_CPU_ARM64, 8, 31, 29, 19, 30});
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(x86_64), cmocka_unit_test(x86),
                                       cmocka_unit_test(arm64)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
