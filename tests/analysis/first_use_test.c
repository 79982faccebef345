/* Threads that use capstone for the first time together, each on an image of its own. */
#include "support/test.h"

#include <pthread.h>
#include <stdio.h>

enum { THREADS = 8 };

static pthread_barrier_t start;

static void *check_own_copy(void *totals) {
    usp_module *module = NULL;
    usp_module_open("/bin/true", 0, &module, NULL);
    pthread_barrier_wait(&start);
    if (module)
        usp_module_check(module, NULL, NULL, totals, NULL);
    usp_module_release(module);
    return NULL;
}

TEST(all_threads_get_the_same_answer) {
    pthread_t threads[THREADS];
    usp_check_totals totals[THREADS];
    usp_set_image_cache_limit(0);
    pthread_barrier_init(&start, NULL, THREADS);
    for (size_t i = 0; i < THREADS; i++) {
        totals[i] = (usp_check_totals){.size = sizeof totals[i]};
        pthread_create(&threads[i], NULL, check_own_copy, &totals[i]);
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        assert_true(totals[i].agreeing > 100);
        assert_memory_equal(&totals[i], &totals[0], sizeof totals[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(all_threads_get_the_same_answer)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
