/* Nothing marks the end of a coroutine's stack, and another thread may unmap what lies above it at
 * any time. Here that happens at the worst one: just after a probe has found it readable. */
#include "support/check.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unspool/unspool.h>

enum { SIZE = 1 << 16 };

static uint8_t *neighbour;

long syscall(long number, ...) {
    static long (*real)(long, ...);
    void *address = real ? NULL : dlsym(RTLD_NEXT, "syscall");
    if (address)
        memcpy((void *)&real, (void *)&address, sizeof real);
    long given[6];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < 6; i++)
        given[i] = va_arg(list, long);
    va_end(list);
    long result = real(number, given[0], given[1], given[2], given[3], given[4], given[5]);
    if (number == SYS_rt_sigprocmask && (uintptr_t)given[1] - (uintptr_t)neighbour < SIZE)
        CHECK(mprotect(neighbour, SIZE, PROT_NONE) == 0);
    return result;
}

static void body(void) {
}

/* The first instruction of a coroutine, with this in place of a return address. */
static usp_registers start_of_coroutine(uintptr_t planted) {
    CHECK(mprotect(neighbour, SIZE, PROT_READ) == 0);
    uintptr_t *sp = (uintptr_t *)(void *)neighbour - 2;
    *sp = planted;
    usp_registers registers;
    usp_self_registers(&registers);
    registers.flags = 0;
#if defined(__aarch64__)
    registers.value[USP_ARM64_LR] = planted;
    enum { PC = USP_ARM64_PC, SP = USP_ARM64_SP };
#elif defined(__i386__)
    enum { PC = USP_X86_EIP, SP = USP_X86_ESP };
#else
    enum { PC = USP_X86_64_RIP, SP = USP_X86_64_RSP };
#endif
    registers.value[PC] = (uintptr_t)body;
    registers.value[SP] = (uintptr_t)sp;
    return registers;
}

static usp_stop_reason end_of_walk(uintptr_t planted) {
    usp_registers registers = start_of_coroutine(planted);
    usp_walk_options options = {.size = sizeof options, .flags = USP_WALK_NO_FRAME_POINTERS};
    uint64_t pcs[4];
    usp_stop stop;
    CHECK(usp_walk(usp_self_space(), &registers, &options, pcs, 4, &stop) == 1);
    return stop.reason;
}

static void check_copy(void) {
    static uint8_t copy[4 * SIZE];
    usp_registers registers = start_of_coroutine(0);
    usp_walk_options options = {.size = sizeof options};
    size_t size = usp_self_copy_stack(&registers, copy, sizeof copy, &options);
    CHECK(options.stack_address + size == (uintptr_t)neighbour);
}

int main(void) {
    uint8_t *all =
        mmap(NULL, (size_t)3 * SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(all != MAP_FAILED && usp_self_init() == USP_OK);
    neighbour = all + SIZE;
    CHECK(mprotect(neighbour + SIZE, SIZE, PROT_NONE) == 0);
    CHECK(end_of_walk(0) == USP_STOP_COMPLETE);         /* Seeks frames above a terminator. */
    CHECK(end_of_walk(16) == USP_STOP_BAD_UNWIND_INFO); /* Scans. */
    check_copy();
    return 0;
}
