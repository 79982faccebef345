/* A CPU profiler inside the program: a timer's signal handler walks the interrupted stack. */
#include "print_counts.h"
#include "workload.h"

#include <signal.h>
#include <sys/time.h>

static usp_stack_table *stacks;
static _Atomic uint64_t counts[MAX_STACKS + 1];

static void take_sample(int number, siginfo_t *cause, void *context) {
    (void)number, (void)cause;
    void *pcs[MAX_DEPTH];
    size_t depth = usp_backtrace_from(context, pcs, MAX_DEPTH, NULL);
    counts[usp_stack_table_intern_pointers(stacks, pcs, depth)]++;
}

int main(void) {
    usp_stack_table_options room = {.size = sizeof room, .max_stacks = MAX_STACKS};
    if (usp_self_init() != USP_OK || usp_stack_table_create(&room, &stacks, NULL) != USP_OK)
        return 1;
    struct sigaction action = {.sa_sigaction = take_sample, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGPROF, &action, NULL);

    setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    work_for_a_second();
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);

    return print_counts(stdout, stacks, counts, 0);
}
