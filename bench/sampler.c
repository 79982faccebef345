/* For LD_PRELOAD: samples the program's stack, and writes the copies to $BENCH_SAMPLES at exit. */
#include "samples.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static samples_header header;
static uint64_t storage[MOST_SAMPLES * (sizeof(sample) + STACK_BYTES) / 8], *next = storage;
static timer_t timer;

static void take_sample(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    if (header.sample_count == MOST_SAMPLES)
        return;
    sample *taken = (sample *)next;
    usp_walk_options copy = {.size = sizeof copy};
    usp_self_context_registers(context, &taken->registers);
    taken->stack_size =
        usp_self_copy_stack(&taken->registers, taken + 1, STACK_BYTES, &copy) / 8 * 8;
    taken->stack_address = copy.stack_address;
    next += (sizeof *taken + taken->stack_size) / 8;
    header.sample_count++;
}

__attribute__((constructor)) static void start(void) {
    const struct timespec period = {.tv_nsec = 250000};
    usp_self_init();
    sigaction(SIGALRM,
              &(struct sigaction){.sa_sigaction = take_sample, .sa_flags = SA_SIGINFO | SA_RESTART},
              NULL);
    timer_create(CLOCK_MONOTONIC, NULL, &timer);
    timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL);
}

__attribute__((destructor)) static void finish(void) {
    timer_delete(timer);
    usp_self_refresh(NULL);
    usp_module_info info = {.size = sizeof info};
    for (usp_module *module; header.module_count < MOST_MODULES &&
                             (module = usp_space_next_module(usp_self_space(), info.base + 1));) {
        usp_module_describe(module, &info);
        header.modules[header.module_count].base = info.base;
        header.modules[header.module_count].length = info.length;
        (void)snprintf(header.modules[header.module_count].path, sizeof header.modules[0].path,
                       "%s", info.path);
        header.module_count += info.path[0] == '/';
        usp_module_release(module);
    }
    const char *path = getenv("BENCH_SAMPLES");
    FILE *file = path ? fopen(path, "wb") : NULL;
    if (!file)
        return;
    (void)fwrite(&header, sizeof header, 1, file);
    (void)fwrite(storage, sizeof *storage, (size_t)(next - storage), file);
    (void)fclose(file);
}
