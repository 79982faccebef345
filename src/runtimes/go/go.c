/* Go. Its table gives frames and names (formats/go); this finds the goroutines. */
#include "formats/go/pclntab.h"
#include "runtimes/runtime.h"

/* A goroutine's struct, in words. It begins with its stack's bounds. */
enum { STACK_LOW = 0, STACK_HIGH = 1, SAVED_SP = 7, SAVED_PC = 8, SAVED_SELF = 9, WORDS = 24 };
enum { MOST_GOROUTINES = 1 << 24 };

typedef struct {
    uint64_t words[WORDS];
} goroutine;

static bool recognise(usp_runtime *runtime, bool is_named) {
    (void)is_named;
    memcpy(runtime->name, "Go", sizeof "Go");
    return usp_go_table_of(&runtime->file->image) != NULL;
}

static bool read_goroutine(const usp_memory *memory, uint64_t slot, goroutine *found) {
    uint64_t address = usp_peek(memory, slot, 8);
    return address && usp_memory_read(memory, address, found, sizeof *found) == sizeof *found &&
           found->words[SAVED_SELF] == address;
}

/* The word that has the status, which the id follows. Two words before it is the sp at the top of
 * the stack. Go 1.23 added a field before that, and 1.25 took one away. */
static size_t status_word(const goroutine *first) {
    enum { USUAL = 18, NEAR_TOP = 128 };
    return first->words[STACK_HIGH] - first->words[USUAL - 2] <= NEAR_TOP ? USUAL : USUAL + 1;
}

/* runtime.allgs has no symbol in a stripped program. It is the slice in the bss that begins with
 * the first goroutine. */
static bool find_all(const usp_runtime *runtime, const usp_memory *memory, uint64_t *list,
                     uint64_t *count, size_t *status) {
    enum { CHUNK = 512, LARGEST_BSS = 64 << 20, MOST_TRIES = 1 << 16 };
    usp_range bss = usp_go_table_of(&runtime->file->image)->bss;
    uint64_t size = usp_min(bss.end - bss.start, LARGEST_BSS), words[CHUNK + 2], tries = 0;
    *count = 0;
    for (uint64_t at = 0; at < size && tries < MOST_TRIES; at += CHUNK * sizeof *words) {
        size_t got =
            usp_memory_read(memory, bss.start + runtime->bias + at, words, sizeof words) / 8;
        for (size_t i = 0; i + 2 < got; i++) {
            uint64_t length = words[i + 1];
            goroutine first;
            if (!words[i] || words[i] % 8 || length <= *count || length > words[i + 2] ||
                words[i + 2] > MOST_GOROUTINES)
                continue;
            tries++;
            if (read_goroutine(memory, words[i], &first) &&
                first.words[status_word(&first) + 1] == 1) {
                *list = words[i];
                *count = length;
                *status = status_word(&first);
            }
        }
    }
    return *count;
}

/* NULL for one that is dead, or on a thread. */
static const char *state_of(uint64_t status) {
    enum { RUNNABLE = 1, WAITING = 4, PREEMPTED = 9, BEING_SCANNED = 0x1000 };
    switch ((uint32_t)status & ~(uint32_t)BEING_SCANNED) {
    case RUNNABLE:
        return "runnable";
    case WAITING:
        return "waiting";
    case PREEMPTED:
        return "preempted";
    default:
        return NULL;
    }
}

static bool each_goroutine(usp_runtime *runtime, const usp_memory *memory, usp_goroutine_fn visit,
                           void *context) {
    const usp_image *image = &runtime->file->image;
    const usp_arch *arch = image->arch;
    uint64_t list = 0, count;
    size_t status = 0;
    if (arch->word_size != 8 || !find_all(runtime, memory, &list, &count, &status))
        return false;
    goroutine next;
    for (uint64_t i = 0; i < count && read_goroutine(memory, list + 8 * i, &next); i++) {
        usp_goroutine found = {next.words[status + 1], state_of(next.words[status]),
                               .stack_end = next.words[STACK_HIGH]};
        uint64_t sp = next.words[SAVED_SP], pc = next.words[SAVED_PC];
        if (!found.state || sp < next.words[STACK_LOW] || sp >= found.stack_end)
            continue;
        usp_registers_init(&found.registers, arch->cpu);
        usp_registers_set(&found.registers, arch->sp, sp);
        usp_registers_set(&found.registers, arch->pc, pc);
        /* One that has yet to run is at its function's entry. */
        usp_go_function function;
        if (!usp_go_find(usp_go_table_of(image), pc - runtime->bias, &function) ||
            function.code.start != pc - runtime->bias)
            found.registers.flags = USP_REGISTERS_AFTER_CALL;
        if (!visit(context, &found))
            return false;
    }
    return true;
}

const usp_runtime_ops usp_go_ops = {
    .switches_stacks = true, .recognise = recognise, .each_goroutine = each_goroutine};
