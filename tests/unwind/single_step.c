/* single_step [--pcs-only] PROGRAM [ARGUMENT...]
 *
 * Runs an x86 or x86-64 program to its first breakpoint, then single-steps all its threads. It
 * keeps a shadow stack of the calls and signals that really happened, and at every instruction
 * compares it with a cursor's frames and registers and with a backtrace. */
#include "arch/linux_abi.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unspool/unspool.h>

enum { DEEPEST = 256, MOST_THREADS = 8 };

typedef struct {
    usp_registers caller; /* As they must be restored. */
    uint64_t slot;        /* Where the call put its return address; 0 for an interruption. */
    bool has_registers;
    bool is_in_register; /* vfork pops its return address for a while. */
} shadow_frame;

typedef struct {
    pid_t id;
    usp_registers last;
    shadow_frame shadow[DEEPEST];
    size_t depth;
    bool has_stepped, takes_signal;
    usp_trail *trail;
} thread;

static thread threads[MOST_THREADS];
static const usp_arch *arch;
static usp_space *space;
static int memory;
static bool pcs_only;
static unsigned long steps, skipped, wrong, by_analysis;

static size_t read_memory(void *context, uint64_t address, void *buffer, size_t size) {
    (void)context;
    ssize_t done = pread(memory, buffer, size, (off_t)address);
    return done < 0 ? 0 : (size_t)done;
}

static uint64_t word_at(uint64_t address) {
    uint64_t word = 0;
    read_memory(NULL, address, &word, arch->word_size);
    return word;
}

static usp_registers registers_of(pid_t id) {
    uint64_t words[32];
    struct iovec set = {words, sizeof words};
    ptrace(PTRACE_GETREGSET, id, (void *)NT_PRSTATUS, &set);
    arch = set.iov_len == 68 ? &usp_arch_x86 : &usp_arch_x86_64;
    usp_registers registers = {0};
    usp_registers_from_regset(arch, (usp_span){(uint8_t *)words, set.iov_len}, &registers);
    return registers;
}

static void open_space(pid_t pid) {
    char text[4096], path[4096];
    (void)snprintf(text, sizeof text, "/proc/%d/mem", pid);
    memory = open(text, O_RDONLY);
    usp_space_options options = {.size = sizeof options, .cpu = arch->cpu, .read = read_memory};
    usp_space_create(&options, &space, NULL);
    (void)snprintf(text, sizeof text, "/proc/%d/maps", pid);
    FILE *maps = fopen(text, "r");
    while (maps && fgets(text, sizeof text, maps)) {
        usp_module_info info = {.size = sizeof info, .path = path};
        uint64_t offset;
        if (sscanf(text, "%" SCNx64 "-%*x %*s %" SCNx64 " %*s %*s %4095s", &info.base, &offset,
                   path) != 3 ||
            offset)
            continue;
        if (path[0] == '/')
            usp_space_add_module_file(space, &info, path, NULL);
        else if (strcmp(path, "[vdso]") == 0)
            usp_space_add_module_mapped(space, &info, NULL);
    }
    if (maps)
        (void)fclose(maps);
}

static usp_module_info module_at(uint64_t pc) {
    usp_module *module = usp_space_module_at(space, pc);
    usp_module_info info = {.size = sizeof info, .name = "?"};
    if (module)
        usp_module_describe(module, &info);
    usp_module_release(module); /* The space keeps it. */
    return info;
}

static void push_frame(thread *self, const usp_registers *caller, uint64_t pc, uint64_t sp,
                       uint64_t slot) {
    shadow_frame *frame = &self->shadow[self->depth++];
    *frame = (shadow_frame){*caller, slot, .has_registers = true};
    frame->caller.value[arch->pc] = pc;
    frame->caller.value[arch->sp] = sp;
}

/* What was called before the breakpoint cannot be observed, so it is taken from one walk. */
static void adopt_outer_frames(thread *self, const usp_registers *now) {
    uint64_t pcs[16];
    usp_walk_options options = {.size = sizeof options, .flags = USP_WALK_MAY_BLOCK};
    for (size_t i = usp_walk(space, now, &options, pcs, 16, NULL); i-- > 1;) {
        push_frame(self, now, pcs[i], 0, UINT64_MAX);
        self->shadow[self->depth - 1].has_registers = false;
    }
}

static void follow(thread *self, const usp_registers *now) {
    uint64_t pc = now->value[arch->pc], sp = now->value[arch->sp], word = arch->word_size;
    uint64_t last_pc = self->last.value[arch->pc], last_sp = self->last.value[arch->sp];
    if (self->takes_signal) {
        push_frame(self, &self->last, last_pc, last_sp, 0);
        push_frame(self, &self->last, word_at(sp), sp + word, sp);
        return;
    }
    for (; self->depth; self->depth--) {
        shadow_frame *top = &self->shadow[self->depth - 1];
        bool has_resumed = pc == top->caller.value[arch->pc] && sp == top->caller.value[arch->sp];
        top->is_in_register |= top->slot && last_sp == top->slot && sp == last_sp + word &&
                               (word_at(last_pc) & 0xf8) == 0x58 &&
                               word_at(last_sp) == top->caller.value[arch->pc];
        if (!has_resumed && (!top->slot || top->slot >= sp || top->is_in_register))
            break;
    }
    uint64_t pushed = sp == last_sp - word ? word_at(sp) : 0;
    if (pushed > last_pc && pushed <= last_pc + 15 && pushed != pc)
        push_frame(self, &self->last, pushed, last_sp, sp);
}

/* An exception's landing rewrites return addresses, and then there is no single right answer. */
static bool shadow_is_intact(const thread *self, uint64_t pc) {
    if (pcs_only && (word_at(pc - 1) & 0xffffff) == 0xe1ff59) /* pop rcx; jmp rcx */
        return false;
    for (const shadow_frame *frame = self->shadow; pcs_only && frame < self->shadow + self->depth;
         frame++)
        if (frame->slot && frame->has_registers &&
            word_at(frame->slot) != frame->caller.value[arch->pc])
            return false;
    return true;
}

/* 32-bit code calls "mov ebx, [esp]; ret" to have a callee-saved register overwritten. And the
 * assembly in its C library moves ebx, esi and edi without saying so in its tables. */
static bool registers_are_undescribed(uint64_t pc) {
    return arch->word_size == 4 && ((word_at(pc - 3) & 0xffffc7ff) == 0xc324048b ||
                                    strstr("libc.so.6 [vdso]", module_at(pc).name));
}

static const char *compare_frame(const usp_cursor *cursor, const shadow_frame *want,
                                 bool with_registers) {
    usp_registers got;
    usp_frame frame;
    usp_cursor_registers(cursor, &got);
    usp_cursor_frame(cursor, &frame);
    by_analysis += frame.trust == USP_TRUST_ANALYSIS;
    if (frame.trust > USP_TRUST_ANALYSIS)
        return "a guess";
    if (frame.pc != want->caller.value[arch->pc])
        return "pc";
    uint64_t compared =
        want->has_registers && with_registers ? arch->callee_saved | USP_BIT(arch->sp) : 0;
    for (unsigned reg = 0; reg < arch->register_count; reg++) {
        bool is_right = (got.known & USP_BIT(reg)) && got.value[reg] == want->caller.value[reg];
        if ((compared & USP_BIT(reg)) && !is_right)
            return arch->register_names[reg];
    }
    return NULL;
}

static const char *compare(thread *self, const usp_registers *now, size_t *level) {
    static uint8_t stack[1 << 16];
    uint64_t pcs[DEEPEST + 1], start = now->value[arch->sp] - 128;
    usp_walk_options options = {.size = sizeof options,
                                .flags = USP_WALK_MAY_BLOCK | USP_WALK_WHOLE_STACK,
                                .stack = stack,
                                .stack_address = start,
                                .trail = self->trail};
    options.stack_size = read_memory(NULL, start, stack, sizeof stack);
    size_t count = usp_walk(space, now, &options, pcs, DEEPEST, NULL);
    bool with_registers = !pcs_only && !registers_are_undescribed(now->value[arch->pc]);
    usp_cursor cursor;
    usp_cursor_init(&cursor, space, now, &options);
    for (*level = 1; *level <= self->depth; ++*level) {
        const shadow_frame *want = &self->shadow[self->depth - *level];
        usp_stop_reason reason = usp_cursor_step(&cursor);
        const char *fault =
            reason ? usp_stop_reason_name(reason) : compare_frame(&cursor, want, with_registers);
        if (!fault && (*level >= count || pcs[*level] != want->caller.value[arch->pc]))
            fault = "the backtrace";
        if (fault)
            return fault;
        with_registers = with_registers && !registers_are_undescribed(want->caller.value[arch->pc]);
    }
    bool ends = count == self->depth + 1 && usp_cursor_step(&cursor) == USP_STOP_COMPLETE;
    if (!ends || self->depth)
        return ends ? NULL : "the end";
    /* A new thread has no caller either in a copy that does not show the stack's base. */
    usp_stop stop;
    options.flags = USP_WALK_MAY_BLOCK;
    options.stack_size = 512;
    count = usp_walk(space, now, &options, pcs, DEEPEST, &stop);
    return count == 1 && stop.reason == USP_STOP_COMPLETE ? NULL : "the end of a cut copy";
}

static void check(thread *self, const usp_registers *now) {
    size_t level;
    steps++;
    if (!shadow_is_intact(self, now->value[arch->pc])) {
        skipped++;
        return;
    }
    const char *fault = compare(self, now, &level);
    if (!fault || wrong++ >= 20)
        return;
    usp_module_info info = module_at(now->value[arch->pc]);
    (void)fprintf(stderr, "%s+0x%" PRIx64 ": frame %zu: %s\n", info.name,
                  now->value[arch->pc] - info.base, level, fault);
}

/* A sample taken in the kernel has its pc past the instruction, even if that never returns. */
static void check_inside_system_call(thread *self, usp_registers now) {
    uint16_t instruction = arch->word_size == 8 ? 0x050f : 0x80cd;
    if ((uint16_t)word_at(now.value[arch->pc]) != instruction)
        return;
    now.value[arch->pc] += sizeof instruction;
    now.value[USP_X86_64_RAX] = arch->word_size == 8 ? (uint64_t)-ENOSYS : (uint32_t)-ENOSYS;
    check(self, &now);
}

static thread *thread_for(pid_t id) {
    thread *self = threads;
    while (self->id && self->id != id)
        self++;
    if (!self->id)
        usp_trail_create(0, &self->trail, NULL);
    self->id = id;
    return self;
}

static void on_stop(thread *self, int status) {
    int signal = WSTOPSIG(status);
    bool is_event = status >> 16 || signal == SIGSTOP;
    usp_registers now = registers_of(self->id);
    if (!space) {
        open_space(self->id);
        adopt_outer_frames(self, &now);
    }
    if (!is_event) {
        if (self->has_stepped)
            follow(self, &now);
        check(self, &now);
        check_inside_system_call(self, now);
        self->last = now;
        self->has_stepped = true;
        self->takes_signal = signal != SIGTRAP && signal != SIGCHLD;
    }
    ptrace(PTRACE_SINGLESTEP, self->id, NULL,
           (void *)(intptr_t)(!is_event && self->takes_signal ? signal : 0));
}

int main(int count, char **words) {
    pcs_only = count > 1 && strcmp(words[1], "--pcs-only") == 0;
    words += 1 + pcs_only;
    pid_t pid = fork();
    if (!pid) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execv(words[0], words);
        _exit(127);
    }
    int status, result = -1;
    waitpid(pid, &status, 0);
    ptrace(PTRACE_SETOPTIONS, pid, NULL, (void *)(PTRACE_O_EXITKILL | PTRACE_O_TRACECLONE));
    ptrace(PTRACE_CONT, pid, NULL, NULL);
    for (pid_t id; (id = waitpid(-1, &status, __WALL)) > 0;) {
        if (WIFSTOPPED(status))
            on_stop(thread_for(id), status);
        else if (id == pid)
            result = status;
    }
    printf("{\"steps\":%lu,\"skipped\":%lu,\"wrong\":%lu,\"by_analysis\":%lu,\"status\":%d}\n",
           steps, skipped, wrong, by_analysis, result);
    return 0;
}
