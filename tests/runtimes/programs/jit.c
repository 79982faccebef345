/* Two generated functions that a perf map names. The inner one keeps no frame pointer. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void *page;

static void wait_here(void) {
    puts("ready");
    fflush(stdout);
    for (;;)
        pause();
}

int main(void) {
    /* push rbp; mov rbp, rsp; call rsi; pop rbp; ret */
    static const unsigned char chained[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};
    /* sub rsp, 40; call rdi; add rsp, 40; ret */
    static const unsigned char bare[] = {0x48, 0x83, 0xec, 40, 0xff, 0xd7,
                                         0x48, 0x83, 0xc4, 40, 0xc3};
    page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *second = (char *)page + 64, name[64];
    memcpy(page, chained, sizeof chained);
    memcpy(second, bare, sizeof bare);
    snprintf(name, sizeof name, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(name, "w");
    fprintf(map, "%p %zx chained\n%p %zx bare \033[31m\n", page, sizeof chained, second,
            sizeof bare);
    fclose(map);
    ((void (*)(void (*)(void), void *))page)(wait_here, second);
    return 1;
}
