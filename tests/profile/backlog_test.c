/* Samples that wait for the kernel's names must arrive as if they had not. */
#include "support/test.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEPTH = 100, SAMPLES = 4000 };

typedef struct {
    unsigned release_at; /* The megabyte of the file at which the task may run. */
    unsigned megabytes, tasks;
    size_t samples, samples_at_release, fail_at;
    uint64_t digest;
    usp_task_fn run;
    void *task;
    sem_t may_run;
    pthread_t thread;
} reading;

static void put(FILE *file, uint32_t type, const uint64_t *words, size_t count) {
    uint64_t header = type | UINT64_C(1) << 32 | (uint64_t)(8 + 8 * count) << 48;
    assert_int_equal(fwrite(&header, 8, 1, file) + fwrite(words, 8, count, file), 1 + count);
}

/* A function of the running kernel, where its addresses are not hidden. */
static uint64_t kernel_address(void) {
    unsigned long long address = 0;
    char line[256];
    FILE *list = fopen("/proc/kallsyms", "r");
    while (list && !address && fgets(line, sizeof line, list))
        address = strstr(line, " T schedule\n") ? strtoull(line, NULL, 16) : 0;
    if (list)
        (void)fclose(list);
    return address;
}

static void write_samples(FILE *file, uint64_t address) {
    const uint64_t attr[12] = {1 | UINT64_C(96) << 32, 0, 1, 0x3027};
    assert_int_equal(fwrite("PERFILE2\x10\0\0\0\0\0\0", 16, 1, file), 1);
    put(file, 64, attr, 12);
    for (uint64_t time = 1; time <= SAMPLES; time++) {
        uint64_t sample[DEPTH + 7] = {address, 1, time, DEPTH + 1, (uint64_t)-128};
        for (size_t i = 0; i < DEPTH; i++)
            sample[5 + i] = address + 64 * i + time;
        put(file, 9, sample, DEPTH + 7);
        put(file, 68, sample, 0);
    }
    assert_int_equal(fflush(file), 0);
}

static usp_status take_sample(void *context, const usp_sample *sample, usp_error *problem) {
    (void)problem;
    reading *state = context;
    assert_int_equal(sample->time_ns, ++state->samples);
    assert_int_equal(sample->frame_count, DEPTH);
    for (size_t i = 0; i < DEPTH; i++)
        for (const char *name = sample->frames[i].name; name && *name; name++)
            state->digest = state->digest * 1000003 + (uint8_t)*name;
    return state->samples == state->fail_at ? USP_ERROR_LIMIT : USP_OK;
}

static void note_progress(void *context, uint64_t bytes, uint64_t total) {
    (void)bytes, (void)total;
    reading *state = context;
    if (++state->megabytes != state->release_at)
        return;
    state->samples_at_release = state->samples;
    sem_post(&state->may_run);
}

static void *run_when_released(void *context) {
    reading *state = context;
    while (sem_wait(&state->may_run) != 0)
        continue;
    state->run(state->task);
    return NULL;
}

static usp_status start_task(void *context, usp_task_fn run, void *task) {
    reading *state = context;
    state->tasks++;
    state->run = run;
    state->task = task;
    if (!state->release_at)
        return USP_ERROR_UNSUPPORTED;
    assert_int_equal(pthread_create(&state->thread, NULL, run_when_released, state), 0);
    return USP_OK;
}

static usp_status read_with(reading *state, FILE *file) {
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(file));
    usp_read_options options = {.size = sizeof options,
                                .on_sample = take_sample,
                                .on_progress = note_progress,
                                .context = state,
                                .start_task = start_task};
    sem_init(&state->may_run, 0, 0);
    usp_status status = usp_read_samples(path, &options, NULL, NULL);
    assert_int_equal(state->tasks, 1);
    if (state->release_at)
        pthread_join(state->thread, NULL);
    sem_destroy(&state->may_run);
    return status;
}

TEST(waiting_changes_neither_names_nor_order) {
    uint64_t address = kernel_address();
    FILE *file = tmpfile();
    write_samples(file, address ? address : UINT64_MAX << 31);
    reading plain = {0}, waiting = {.release_at = 1}, failing = {.release_at = 1, .fail_at = 7};
    assert_int_equal(read_with(&plain, file), USP_OK);
    assert_int_equal(plain.digest != 0, address != 0);

    assert_int_equal(read_with(&waiting, file), USP_OK);
    assert_int_equal(waiting.samples_at_release, 0);
    assert_int_equal(waiting.samples, SAMPLES);
    assert_int_equal(waiting.digest, plain.digest);

    assert_int_equal(read_with(&failing, file), USP_ERROR_LIMIT);
    assert_int_equal(failing.samples, 7);
    (void)fclose(file);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(waiting_changes_neither_names_nor_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
