/* What a trail may and may not take for granted. reuse_test.c compares whole walks. */
#include "support/test.h"
#include "unwind/fast/replay.h"

enum { RBX = 3, RBP = 6, RSP = 7, RIP = 16, STACK = 0x4000000, WORDS = 1 << 15, DEEPEST = 200 };
static const usp_cpu_traits cpu = {8, false, UINT64_MAX};

static usp_space *space;
static usp_trail *trail;
static uint64_t stack[WORDS], pcs[DEEPEST], first_fp;
static size_t words_used;
static usp_fast_path path;
static bool may_follow_chain, keeps_to_one_trust;

static int start(void **state) {
    (void)state;
    usp_space_options options = {.size = sizeof options, .cpu = USP_CPU_X86_64};
    words_used = 0;
    keeps_to_one_trust = false;
    return usp_space_create(&options, &space, NULL) || usp_trail_create(0, &trail, NULL);
}

static int finish(void **state) {
    (void)state;
    usp_trail_destroy(trail);
    usp_space_destroy(space);
    return 0;
}

typedef struct {
    int32_t words, fp_words; /* The frame's size, and how far below its CFA the fp is saved. */
    uint8_t flags;
    uint16_t argument_bytes;
    bool is_framed; /* The CFA counts from the fp, and another register is saved below that. */
} function;

static void define(uint64_t key, function given) {
    usp_rule rule;
    usp_rule_init(&rule, usp_is(given.is_framed ? RBP : RSP, 8 * given.words));
    usp_rule_set(&rule, RIP, usp_at(USP_CFA, -8));
    if (given.fp_words)
        usp_rule_set(&rule, RBP, usp_at(USP_CFA, -8 * given.fp_words));
    if (given.is_framed)
        usp_rule_set(&rule, RBX, usp_at(USP_CFA, -24));
    rule.flags = given.flags;
    rule.argument_bytes = given.argument_bytes;
    usp_cache_item item = {{key, true}, .rule = &rule, space->cache.generation};
    assert_true(usp_cache_store(&space->cache, space->arch, &item));
}

/* Adds the next frame outwards. */
static void push(size_t words, uint64_t return_address) {
    words_used += words;
    stack[words_used - 1] = return_address;
}

/* From the frame with `pc` at a word of the stack. Returns how many steps it took. */
static size_t steps(uint64_t pc, size_t word) {
    usp_stack used = {STACK, STACK + 8 * words_used, (const uint8_t *)stack};
    path = (usp_fast_path){.space = space,
                           .cache = &space->cache,
                           .pcs = usp_pcs_of(pcs, 8, DEEPEST),
                           .may_follow_chain = may_follow_chain,
                           .keeps_to_one_trust = keeps_to_one_trust};
    assert_true(usp_fast_enter(&path, &used, STACK + 8 * word, &first_fp));
    uint64_t generation = atomic_load(&space->cache.generation);
    if (!usp_trail_begin(trail, generation))
        return 0;
    usp_replay(&path, trail, pc, cpu);
    usp_trail_end(trail, generation, path.at.count);
    return path.at.count;
}

TEST(a_run_keeps_to_one_trust_if_asked) {
    define(0x100, (function){2, .flags = USP_RULE_DERIVED});
    define(0x200, (function){2});
    push(2, 0x200);
    push(2, 0);
    for (int round = 0; round < 3; round++) {
        keeps_to_one_trust = false;
        assert_int_equal(steps(0x100, 0), 1);
        assert_int_equal(usp_entry_shape(&space->cache, path.at.callee)->is.trust,
                         USP_TRUST_ANALYSIS);
        keeps_to_one_trust = true;
        assert_int_equal(steps(0x100, 0), 0);
    }
}

TEST(a_frame_with_arguments_is_left_to_its_rule) {
    define(0x100, (function){2});
    define(0x200, (function){2, .argument_bytes = 8});
    push(2, 0x200);
    push(2, 0x100);
    assert_int_equal(steps(0x100, 0), 0);
}

TEST(the_fp_is_found_below_frames_of_any_size) {
    const int32_t sizes[] = {2, 4000, 4000, 4000, 5000, 2, 2};
    stack[0] = 77;
    for (size_t i = 0; i < USP_COUNT(sizes); i++) {
        define(0x100 * (i + 1), (function){sizes[i], i ? 0 : 2});
        push((size_t)sizes[i], 0x100 * (i + 2));
    }
    first_fp = 5;
    define(0x100 * (USP_COUNT(sizes) + 1), (function){2});
    for (size_t frames = USP_COUNT(sizes); frames > 1; words_used -= (size_t)sizes[--frames]) {
        words_used++; /* The last frame is cut, so the one before does not reach the end. */
        for (int round = 0; round < 2; round++) {
            assert_int_equal(steps(0x100, 0), frames);
            assert_int_equal(usp_load_fp(&path, &path.at, 8), 77);
            /* A walk that joins the trail later has not passed the frame that saved it. */
            assert_int_equal(steps(0x200, 2), frames - 1);
            assert_int_equal(usp_load_fp(&path, &path.at, 8), 5);
        }
        words_used--;
    }
}

/* Three frames of three words, and one that is cut. Leaves the trail laid. */
static void build_chain(uint8_t flags) {
    first_fp = STACK + 8;
    for (uint64_t pc = 0x100; pc <= 0x400; pc += 0x100) {
        define(pc, (function){2, 2, flags, .is_framed = true});
        push(3, pc + 0x100);
        stack[words_used - 2] = STACK + 8 * (words_used + 1);
    }
    words_used--;
    may_follow_chain = true;
    for (int round = 0; round < 2; round++)
        assert_int_equal(steps(0x100, 0), 3);
}

TEST(a_chained_frame_must_hold_all_that_it_saves) {
    build_chain(0);
    stack[1] -= 8;
    stack[4] = stack[5];
    assert_int_equal(steps(0x100, 0), 1);
}

TEST(a_chain_without_tables_is_followed_only_if_allowed) {
    build_chain(USP_RULE_FRAME_POINTER);
    may_follow_chain = false;
    assert_int_equal(steps(0x100, 0), 0);
}

TEST(a_run_ends_with_the_stack) {
    for (uint64_t pc = 0x100; pc <= 0x400; pc += 0x100) {
        define(pc, (function){2});
        push(2, pc + 0x100);
    }
    assert_int_equal(steps(0x100, 0), 3);
    words_used = 2;
    assert_int_equal(steps(0x100, 0), 1);
}

/* A stack of `depth` frames that no other `variant` has. */
static uint64_t build_stack(uint64_t variant, size_t depth) {
    uint64_t first = 0x10000 + variant * depth * 8;
    words_used = 0;
    for (size_t i = 0; i < depth; i++) {
        define(first + 8 * i, (function){2});
        push(2, i + 1 < depth ? first + 8 * (i + 1) : 0);
    }
    return first;
}

TEST(stacks_that_take_turns_all_stay_on_the_trail) {
    for (uint64_t round = 0; round < 30; round++) {
        const usp_cached_frame *last = trail->last;
        assert_int_equal(steps(build_stack(round % 3, 20), 0), 19);
        assert_int_equal(trail->last - last, round < 3 ? 20 : 0);
    }
}

TEST(a_trail_rests_while_it_is_of_no_use) {
    enum { WALKS = 1000, DEPTH = 30 };
    size_t tried = 0, followed = 0;
    for (uint64_t variant = 0; variant < WALKS; variant++)
        tried += steps(build_stack(variant, DEPTH), 0) != 0;
    assert_in_range(tried, 4, WALKS / 20);
    uint64_t pc = build_stack(0, DEPTH);
    for (size_t walk = 0; walk < WALKS; walk++)
        followed += steps(pc, 0) == DEPTH - 1;
    assert_in_range(followed, WALKS - 520, WALKS);
}

TEST(a_full_trail_starts_again) {
    size_t whole = 0;
    for (uint64_t variant = 0; variant < 1000; variant++)
        whole += steps(build_stack(variant, 5), 0) == 4;
    assert_in_range(whole, 990, 999);
}

TEST(nothing_of_an_abandoned_walk_is_followed) {
    uint64_t pc = build_stack(0, 5);
    assert_int_equal(steps(pc, 0), 4);
    assert_true(usp_trail_begin(trail, atomic_load(&space->cache.generation)));
    trail->frames[2].size += 8;
    assert_int_equal(steps(pc, 0), 4);
}

#define WITH_TRAIL(test) cmocka_unit_test_setup_teardown(test, start, finish)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_TRAIL(a_run_keeps_to_one_trust_if_asked),
        WITH_TRAIL(a_frame_with_arguments_is_left_to_its_rule),
        WITH_TRAIL(the_fp_is_found_below_frames_of_any_size),
        WITH_TRAIL(a_chained_frame_must_hold_all_that_it_saves),
        WITH_TRAIL(a_chain_without_tables_is_followed_only_if_allowed),
        WITH_TRAIL(a_run_ends_with_the_stack),
        WITH_TRAIL(stacks_that_take_turns_all_stay_on_the_trail),
        WITH_TRAIL(a_trail_rests_while_it_is_of_no_use),
        WITH_TRAIL(a_full_trail_starts_again),
        WITH_TRAIL(nothing_of_an_abandoned_walk_is_followed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
