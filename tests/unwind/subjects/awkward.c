/* Threads in states that tables get wrong or leave out. Each waits in `park`, or in the
 * place under test, until the process is ended. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, used))

static pthread_barrier_t ready;

KEEP void park(void) {
    pthread_barrier_wait(&ready);
    for (;;)
        pause();
}

KEEP void never_called(void) {
    puts("");
}

#define FUNCTION(name, body) \
    __asm__(".text\n.p2align 4\n.globl " #name "\n.type " #name ",@function\n" #name \
            ": .cfi_startproc\n" body "\n.cfi_endproc\n.size " #name ",.-" #name)

/* Its table says nothing of the pushes, and so leads to the function pointer. */
FUNCTION(forgets, "push %rbx\npush %rsi\npush %rdi\ncall park\nadd $16,%rsp\npop %rbx\nret");
void forgets(void (*)(void));

KEEP static void *wrong_table(void *unused) {
    forgets(never_called);
    __asm__ volatile("");
    return unused;
}

/* As fiber libraries do: a new stack whose return address no call has pushed. */
FUNCTION(start_fiber, "mov %rdi,%rsp\npush %rdx\nxor %ebp,%ebp\njmp *%rsi");
void start_fiber(void *top, void (*entry)(void), void (*planted)(void));

KEEP static void fiber_entry(void) {
    park();
    __asm__ volatile("");
}

KEEP static void *fiber(void *planted) {
    enum { SIZE = 1 << 16 };
    start_fiber((char *)calloc(2, SIZE) + SIZE, fiber_entry, (void (*)(void))planted);
    return NULL;
}

/* Overflows a buffer with zeros, over the frames of all its callers. */
KEEP static void overflows(void) {
    char buffer[64], *volatile start = buffer;
    memset(start, 0, (size_t)((char *)pthread_self() - start) - 256);
    __asm__ volatile("" : : "r"(buffer) : "memory");
    park();
    __asm__ volatile("");
}

KEEP static void *wiped(void *unused) {
    volatile char room[1024] = {0};
    overflows();
    return (char *)unused + room[0];
}

int main(void) {
    const struct {
        const char *name;
        void *(*run)(void *), *argument;
    } all[] = {{"wrong-table", wrong_table},
               {"fiber-planted", fiber, (void *)never_called},
               {"fiber-zero", fiber},
               {"wiped", wiped}};
    pthread_barrier_init(&ready, NULL, sizeof all / sizeof *all + 1);
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, all[i].run, all[i].argument);
        pthread_setname_np(thread, all[i].name);
    }
    pthread_barrier_wait(&ready);
    usleep(100000);
    puts("ready");
    (void)fflush(stdout);
    pause();
}
