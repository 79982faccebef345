/* step FOLDER MAX_SAMPLES PROGRAM [ARGUMENT...]
 *
 * Single-steps an x86-64 program beside a shadow stack of the calls that really ran. At some of the
 * addresses that it reaches for the first time, writes a core into FOLDER and prints its case. */
#define _GNU_SOURCE
#include "core.h"
#include "sample.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    ADDRESSES_PER_SAMPLE = 130,
    MAX_STEPS = 1200000,
    MAX_DEPTH = 4096,
    MAX_INSTRUCTION_SIZE = 15
};

typedef struct user_regs_struct registers;

static struct {
    uint64_t slot, return_address;
} shadow[MAX_DEPTH];
static size_t depth;
static pid_t child;
static int memory;

static uint64_t read_word(uint64_t address) {
    uint64_t word;
    return pread(memory, &word, sizeof word, (off_t)address) == sizeof word ? word : 0;
}

static bool is_stopped(void) {
    int status;
    return waitpid(child, &status, 0) == child && WIFSTOPPED(status);
}

static void start(char **command) {
    child = fork();
    if (child == 0) {
        personality(ADDR_NO_RANDOMIZE);
        dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
            execv(command[0], command);
        err(127, "%s", command[0]);
    }
    if (child < 0 || !is_stopped() || ptrace(PTRACE_SETOPTIONS, child, NULL, PTRACE_O_EXITKILL))
        errx(1, "cannot trace %s", command[0]);
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/mem", child);
    if ((memory = open(path, O_RDONLY)) < 0)
        err(1, "%s", path);
}

/* A call is whatever pushes the address of the next instruction and goes elsewhere. */
static void update_shadow(const registers *before, const registers *now) {
    while (depth && shadow[depth - 1].slot < now->rsp)
        depth--;
    if (now->rsp != before->rsp - sizeof(uint64_t))
        return;
    uint64_t pushed = read_word(now->rsp);
    if (pushed <= before->rip || pushed > before->rip + MAX_INSTRUCTION_SIZE || pushed == now->rip)
        return;
    if (depth == MAX_DEPTH)
        errx(1, "the stack is more than %d calls deep", MAX_DEPTH);
    shadow[depth].slot = now->rsp;
    shadow[depth++].return_address = pushed;
}

/* longjmp and exceptions rewrite return addresses, and meanwhile no one stack is the true one. */
static bool matches_shadow(void) {
    for (size_t i = 0; i < depth; i++)
        if (read_word(shadow[i].slot) != shadow[i].return_address)
            return false;
    return true;
}

static void write_case(const char *folder, long number, const registers *now) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%05ld.core", folder, number);
    write_core(path, child, memory, now);
    printf("{\"file\": \"%05ld.core\", \"stack\": [%llu", number, now->rip);
    for (size_t i = depth; i--;)
        printf(", %" PRIu64, shadow[i].return_address);
    puts("]}");
}

int main(int argc, char **argv) {
    if (argc < 4)
        errx(2, "usage: step FOLDER MAX_SAMPLES PROGRAM [ARGUMENT...]");
    long max_samples = strtol(argv[2], NULL, 10), samples = 0, addresses = 0;
    registers before = {0}, now;
    start(argv + 3);
    for (long steps = 0; steps < MAX_STEPS && samples < max_samples; steps++, before = now) {
        if (ptrace(PTRACE_GETREGS, child, NULL, &now))
            err(1, "cannot read the registers");
        update_shadow(&before, &now);
        if (is_first_visit(now.rip) && depth && ++addresses % ADDRESSES_PER_SAMPLE == 0 &&
            matches_shadow())
            write_case(argv[1], samples++, &now);
        if (ptrace(PTRACE_SINGLESTEP, child, NULL, NULL) || !is_stopped())
            break;
    }
    return 0; /* PTRACE_O_EXITKILL ends the program. */
}
