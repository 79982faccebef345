#include "support/test.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>

enum { STACKS = 5000, THREADS = 8 };

static usp_stack_table *table;
static _Atomic uint32_t ids[STACKS];
static atomic_uint disagreements, signals;

static usp_stack_table_stats start(uint32_t stacks, uint64_t frames) {
    usp_stack_table_destroy(table);
    usp_stack_table_options options = {sizeof options, stacks, frames};
    assert_ok(usp_stack_table_create(&options, &table, &error));
    return (usp_stack_table_stats){.size = sizeof(usp_stack_table_stats)};
}

static size_t make_stack(unsigned number, uint64_t *pcs) {
    size_t count = 1 + number % 40;
    for (size_t i = 0; i < count; i++)
        pcs[i] = i == count / 2 ? number : 0x400000 + i;
    return count;
}

static void intern_and_compare(unsigned number) {
    uint64_t pcs[40];
    size_t count = make_stack(number, pcs), stored_count;
    uint32_t id = usp_stack_table_intern(table, pcs, count);
    uint32_t earlier = atomic_exchange(&ids[number], id);
    const uint64_t *stored = usp_stack_table_get(table, id, &stored_count);
    if (!stored || (earlier && earlier != id) || stored_count != count ||
        memcmp(stored, pcs, count * sizeof *pcs) != 0)
        disagreements++;
}

static void on_signal(int number) {
    (void)number;
    intern_and_compare(signals++ * 7919 % STACKS);
}

static void *intern_all(void *unused) {
    for (unsigned i = 0; i < 4 * STACKS || signals < 200; i++)
        intern_and_compare(i % STACKS);
    return unused;
}

TEST(threads_and_signal_handlers_agree_on_every_id) {
    usp_stack_table_stats stats = start(2 * STACKS, 0);
    signal(SIGALRM, on_signal);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, intern_all, NULL);
    intern_all(NULL);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    assert_int_equal(disagreements, 0);
    usp_stack_table_describe(table, &stats);
    size_t stored = 0, count;
    for (uint32_t id = 1; id <= stats.last_id; id++)
        stored += usp_stack_table_get(table, id, &count) != NULL;
    assert_int_equal(stored, STACKS);
    assert_int_equal(stats.dropped, 0);
}

TEST(a_full_table_counts_what_it_drops_and_still_finds_the_rest) {
    usp_stack_table_stats stats = start(3, 100);
    for (uint64_t pc = 1; pc <= 10; pc++)
        assert_int_equal(usp_stack_table_intern(table, &pc, 1), pc <= 3 ? pc : 0);
    assert_int_equal(usp_stack_table_intern_pointers(table, (void *[]){(void *)2}, 1), 2);
    usp_stack_table_describe(table, &stats);
    assert_int_equal(stats.dropped, 7);
    assert_int_equal(stats.frames, 3);
}

TEST(a_stack_that_is_too_deep_leaves_room_for_others) {
    start(10, 4);
    uint64_t pcs[5] = {0};
    size_t count;
    assert_int_equal(usp_stack_table_intern(table, pcs, 5), 0);
    assert_int_equal(usp_stack_table_intern(table, pcs, 4), 1);
    assert_int_equal(usp_stack_table_intern(table, NULL, 0), 2);
    assert_null(usp_stack_table_get(table, 0, &count));
    assert_null(usp_stack_table_get(table, 3, &count));
    assert_null(usp_stack_table_get(table, UINT32_MAX, &count));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_and_signal_handlers_agree_on_every_id),
        cmocka_unit_test(a_full_table_counts_what_it_drops_and_still_finds_the_rest),
        cmocka_unit_test(a_stack_that_is_too_deep_leaves_room_for_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
