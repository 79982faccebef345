/* Signals that arrive while an allocation is being counted. The argument chooses what they do. */
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>

static void *volatile kept;
static sem_t stopped, resumed;
static sigjmp_buf way_out;

static void map_and_unmap(void) {
    munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
}

static void hold(int number) {
    (void)number;
    sem_post(&stopped);
    sem_wait(&resumed);
}

static void *churn(void *unused) {
    for (;;)
        free(kept = malloc(100));
    return unused;
}

/* As a collector does. It ends with 0 once it has had to wait, which a stop inside the lock shows.
 */
static int stop_the_world(void) {
    pthread_t worker;
    (void)signal(SIGUSR1, hold);
    pthread_create(&worker, NULL, churn, NULL);
    for (int round = 0; round < 5000; round++) {
        struct timespec before, after;
        nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
        pthread_kill(worker, SIGUSR1);
        sem_wait(&stopped);
        clock_gettime(CLOCK_MONOTONIC, &before);
        map_and_unmap();
        clock_gettime(CLOCK_MONOTONIC, &after);
        sem_post(&resumed);
        if ((after.tv_sec - before.tv_sec) * 1000 + (after.tv_nsec - before.tv_nsec) / 1000000 >
            900)
            return 0;
    }
    return 1;
}

static void jump(int number) {
    siglongjmp(way_out, number);
}

__attribute__((noinline)) static int jump_out(void) {
    (void)signal(SIGALRM, jump);
    for (volatile int round = 0; round < 20; round++) {
        if (!sigsetjmp(way_out, 1))
            for (setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 500}, NULL);;)
                map_and_unmap();
        kept = malloc(1000);
    }
    return 0;
}

int main(int count, char **words) {
    return count > 1 && strcmp(words[1], "jump") == 0 ? jump_out() : stop_the_world();
}
