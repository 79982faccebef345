/* crasher PREFIX COUNT: crashes COUNT times, in four ways by turns, and writes a minidump of each.
 * Without arguments it says "ready" and waits in wait_for_input. For Linux on x86-64. */
#define _GNU_SOURCE
#include <link.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

extern char *__libc_stack_end; /* NOLINT: glibc's name */

static unsigned char dump[1 << 20];
static uint32_t used, stream_count, module_list;
static char program[4096], path[4096];
static sigjmp_buf recovery;
static int *volatile nowhere;
static volatile int zero, sink;

static uint32_t reserve(size_t size) {
    memset(dump + used, 0, size);
    used += (uint32_t)size;
    return used - (uint32_t)size;
}

static void put(uint32_t at, uint64_t value, size_t size) {
    memcpy(dump + at, &value, size);
}

static void put_location(uint32_t at, size_t size, uint32_t start) {
    put(at, size, 4);
    put(at + 4, start, 4);
}

static uint32_t add_stream(uint32_t kind, size_t size) {
    uint32_t entry = 32 + 12 * stream_count++, start = reserve(size);
    put(entry, kind, 4);
    put_location(entry + 4, size, start);
    return start;
}

static int add_module(struct dl_phdr_info *info, size_t size, void *count) {
    (void)size;
    uint32_t entry = module_list + 4 + 108 * (*(uint32_t *)count)++;
    const char *name = *info->dlpi_name ? info->dlpi_name : program;
    uint32_t text = reserve(4 + 2 * strlen(name));
    put(text, 2 * strlen(name), 4);
    for (uint32_t i = 0; name[i]; i++)
        put(text + 4 + 2 * i, (unsigned char)name[i], 2);
    put(entry, info->dlpi_addr, 8);
    put(entry + 20, text, 4);
    for (const Elf64_Phdr *p = info->dlpi_phdr; p < info->dlpi_phdr + info->dlpi_phnum; p++) {
        if (p->p_type == PT_LOAD)
            put(entry + 8, p->p_vaddr + p->p_memsz, 4);
        const Elf64_Nhdr *note = (const Elf64_Nhdr *)(info->dlpi_addr + p->p_vaddr);
        if (p->p_type != PT_NOTE || note->n_type != NT_GNU_BUILD_ID)
            continue;
        uint32_t id = reserve(4 + note->n_descsz);
        put(id, 0x4270454c, 4);
        memcpy(dump + id + 4, (const char *)(note + 1) + 4, note->n_descsz);
        put_location(entry + 76, 4 + note->n_descsz, id);
    }
    return 0;
}

static void write_dump(int signal, siginfo_t *info, void *interrupted) {
    static const int order[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    const greg_t *registers = ((ucontext_t *)interrupted)->uc_mcontext.gregs;
    used = stream_count = 0;
    reserve(32 + 12 * 4);
    put(0, 0xa793504d444d, 8);
    put_location(8, 4, 32);

    uint32_t system = add_stream(7, 56);
    put(system, 9, 2);
    put(system + 20, 0x8201, 4);

    uint32_t context = reserve(1232);
    put(context + 48, 0x100003, 4);
    for (uint32_t i = 0; i < 17; i++)
        put(context + 120 + 8 * i, (uint64_t)registers[order[i]], 8);
    const char *top = (const char *)registers[REG_RSP] - 128;
    size_t size = (size_t)(__libc_stack_end - top) + 64;
    uint32_t stack = reserve(size), threads = add_stream(3, 4 + 48);
    memcpy(dump + stack, top, size);
    put(threads, 1, 4);
    put(threads + 4, 7, 4);
    put(threads + 28, (uintptr_t)top, 8);
    put_location(threads + 36, size, stack);
    put_location(threads + 44, 1232, context);

    uint32_t exception = add_stream(6, 168);
    put(exception, 7, 4);
    put(exception + 8, (uint64_t)signal, 4);
    put(exception + 12, (uint64_t)info->si_code, 4);
    put(exception + 24, (uintptr_t)info->si_addr, 8);
    put_location(exception + 160, 1232, context);

    uint32_t count = 0;
    module_list = add_stream(4, 4 + 108 * 16);
    dl_iterate_phdr(add_module, &count);
    put(module_list, count, 4);
    put(32 + 12 * 3 + 4, 4 + 108 * count, 4);

    FILE *file = fopen(path, "wb");
    if (!file || fwrite(dump, used, 1, file) != 1 || fclose(file) != 0)
        _exit(1);
    siglongjmp(recovery, 1);
}

KEEP static void store(int value) {
    *nowhere = value;
    sink++;
}

/* Some builds inline this. */
static void parse(int value) {
    store(value + BUILD);
    sink++;
}

KEEP static void divide(int value) {
    sink = value / zero;
}

KEEP static void check(int value) {
    if (value >= 0)
        abort();
}

KEEP static void dispatch(int number) {
    if (number % 4 == 0)
        parse(number);
    else if (number % 4 == 1)
        divide(number);
    else if (number % 4 == 2)
        check(number);
    else
        sink = *nowhere;
    sink++;
}

KEEP static void descend(int depth, int number) { /* NOLINT: recursion is the point */
    if (depth)
        descend(depth - 1, number);
    else
        dispatch(number);
    sink++;
}

KEEP static void serve(int number) {
    descend(number % 23, number);
    sink++;
}

KEEP static void run(int number) {
    if (!sigsetjmp(recovery, 1))
        serve(number);
}

KEEP static int wait_for_input(void) {
    char input;
    return write(1, "ready\n", 6) != 6 || read(0, &input, 1) < 0;
}

int main(int count, char **words) {
    if (count < 3)
        return wait_for_input() + zero;
    (void)snprintf(program, sizeof program, "/gone/%s", basename(words[0]));
    struct sigaction action = {.sa_sigaction = write_dump, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGFPE, &action, NULL);
    sigaction(SIGABRT, &action, NULL);
    for (int number = 0; number < strtol(words[2], NULL, 10); number++) {
        (void)snprintf(path, sizeof path, "%s%05d-%03d.dmp", words[1], number, BUILD);
        run(number);
    }
    return 0;
}
