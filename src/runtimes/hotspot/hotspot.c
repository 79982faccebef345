/* HotSpot on x86-64. By default its compiled code uses rbp for data, but each blob of code has a
 * header with its frame's size. The VM publishes the offsets, in a table for its own debuggers. */
#include "runtimes/jit/trace.h"

typedef enum {
    INTERPRETER,
    QUEUE_START,
    QUEUE_SIZE,
    HEAPS,
    ARRAY_LENGTH,
    ARRAY_DATA,
    HEAP_MEMORY,
    HEAP_MAP,
    HEAP_SHIFT,
    SPACE_LOW,
    SPACE_HIGH,
    BLOB_NAME,
    BLOB_FRAME_SIZE,
    FIELD_COUNT
} field;

static const char *const field_names[FIELD_COUNT][2] = {
    {"AbstractInterpreter", "_code"},
    {"StubQueue", "_stub_buffer"},
    {"StubQueue", "_buffer_limit"},
    {"CodeCache", "_heaps"},
    {"GrowableArrayBase", "_len"},
    {"GrowableArray<int>", "_data"},
    {"CodeHeap", "_memory"},
    {"CodeHeap", "_segmap"},
    {"CodeHeap", "_log2_segment_size"},
    {"VirtualSpace", "_low"},
    {"VirtualSpace", "_high"},
    {"CodeBlob", "_name"},
    {"CodeBlob", "_frame_size"},
};

typedef struct {
    uint64_t at[FIELD_COUNT]; /* A static field's address, or another's offset. */
    bool is_read, is_known;
} hotspot;

static bool recognise(usp_runtime *runtime, bool is_named) {
    return is_named && (runtime->state = usp_arena_alloc(&runtime->arena, 1, sizeof(hotspot)));
}

/* From the binary, since a core leaves out what is read-only. */
static const char *text_at(const usp_runtime *runtime, uint64_t address) {
    const usp_image *image = &runtime->file->image;
    const char *text =
        usp_file_string(image->storage, usp_image_stored(image, address - runtime->bias), 0);
    return text ? text : "";
}

static uint64_t variable(const usp_runtime *runtime, const usp_memory *memory, const char *name) {
    return usp_peek(memory, usp_runtime_export(runtime, name, NULL) + runtime->bias, 8);
}

static void read_offsets(const usp_runtime *runtime, const usp_memory *memory, hotspot *vm) {
    enum { MOST_ENTRIES = 8192 };
    /* An entry's type, field, field's type, whether it is static, offset and address. */
    uint64_t entry[6], table = variable(runtime, memory, "gHotSpotVMStructs"), found = 0;
    vm->is_read = table != 0;
    if (variable(runtime, memory, "gHotSpotVMStructEntryArrayStride") != sizeof entry)
        return;
    for (uint64_t i = 0; i < MOST_ENTRIES; i++) {
        if (usp_memory_read(memory, table + i * sizeof entry, entry, sizeof entry) !=
                sizeof entry ||
            !entry[0])
            break;
        const char *type = text_at(runtime, entry[0]), *name = text_at(runtime, entry[1]);
        for (unsigned wanted = 0; wanted < FIELD_COUNT; wanted++) {
            if (strcmp(type, field_names[wanted][0]) == 0 &&
                strcmp(name, field_names[wanted][1]) == 0) {
                vm->at[wanted] = (uint32_t)entry[3] ? entry[5] : entry[4];
                found |= USP_BIT(wanted);
            }
        }
    }
    vm->is_known = found == USP_BIT(FIELD_COUNT) - 1;
}

static bool is_interpreter(const hotspot *vm, const usp_memory *memory, uint64_t address) {
    uint64_t queue = usp_peek(memory, vm->at[INTERPRETER], 8);
    return queue && address - usp_peek(memory, queue + vm->at[QUEUE_START], 8) <
                        usp_peek(memory, queue + vm->at[QUEUE_SIZE], 4);
}

/* A heap has a byte for each segment, with how far to go back toward the start of its block. */
static uint64_t blob_in(const hotspot *vm, const usp_memory *memory, uint64_t heap,
                        uint64_t address) {
    enum { FREE = 0xff, MOST_HOPS = 4096, IS_USED = 4 };
    uint64_t low = usp_peek(memory, heap + vm->at[HEAP_MEMORY] + vm->at[SPACE_LOW], 8);
    uint64_t high = usp_peek(memory, heap + vm->at[HEAP_MEMORY] + vm->at[SPACE_HIGH], 8);
    if (address < low || address >= high)
        return 0;
    uint64_t map = usp_peek(memory, heap + vm->at[HEAP_MAP] + vm->at[SPACE_LOW], 8);
    uint64_t shift = usp_peek(memory, heap + vm->at[HEAP_SHIFT], 4) % 32;
    uint64_t segment = (address - low) >> shift, back;
    for (int hops = 0; (back = usp_peek(memory, map + segment, 1)); segment -= back)
        if (back == FREE || back > segment || hops++ == MOST_HOPS)
            return 0;
    /* The block's header is a length and a flag, in 8 bytes since Java 25 and in 16 before. */
    uint64_t block = low + (segment << shift);
    return block + (usp_peek(memory, block + IS_USED, 1) ? 8 : 16);
}

static uint64_t blob_at(const hotspot *vm, const usp_memory *memory, uint64_t address) {
    enum { MOST_HEAPS = 8 };
    uint64_t heaps = usp_peek(memory, vm->at[HEAPS], 8), blob = 0;
    uint64_t count = usp_min(usp_peek(memory, heaps + vm->at[ARRAY_LENGTH], 4), MOST_HEAPS);
    uint64_t data = usp_peek(memory, heaps + vm->at[ARRAY_DATA], 8);
    for (uint64_t i = 0; i < count && !blob; i++)
        blob = blob_in(vm, memory, usp_peek(memory, data + 8 * i, 8), address);
    return blob;
}

/* Whether a method's entry has yet to link its frame, or its return has unlinked it:
 *     push rbp; mov rbp, rsp; push r13     ...     leave; pop r13; mov rsp, rbx; jmp r13 */
static bool is_between_frames(usp_space *space, uint64_t pc) {
    enum { BEFORE = 8, LONGEST_ENTRY = 192 };
    static const char entry[] = "\x55\x48\x8b\xec\x41\x55", leave[] = "\xc9\x41\x5d";
    uint8_t bytes[BEFORE + LONGEST_ENTRY];
    usp_span code = {bytes, usp_space_read(space, pc - BEFORE, bytes, sizeof bytes)};
    for (size_t at = 0; at < code.size; at++) {
        usp_span rest = usp_span_from(code, at);
        if ((at + sizeof entry > BEFORE + 1 && usp_span_has_prefix(rest, USP_LITERAL(entry))) ||
            (at < BEFORE && usp_span_has_prefix(rest, USP_LITERAL(leave))))
            return true;
    }
    return false;
}

/* There rbp may be that of any frame further out, so the chain is not to be believed unchecked. */
static bool refuse(usp_rule *rule) {
    rule->cfa = (usp_location){0};
    return true;
}

static bool find_rule(usp_runtime *runtime, usp_runtimes *all, usp_query query, usp_rule *rule) {
    enum { LARGEST_FRAME = 1 << 16 };
    const usp_arch *arch = all->space->arch;
    const usp_memory *memory = &all->memory;
    hotspot *vm = runtime->state;
    if (!vm->is_read && arch->cpu == USP_CPU_X86_64)
        read_offsets(runtime, memory, vm);
    if (!vm->is_known)
        return false;
    uint64_t address = usp_query_address(query);
    usp_frame_pointer_rule(arch, rule);
    if (is_interpreter(vm, memory, address)) {
        /* The interpreter extends its caller's frame by its own locals, and notes the old sp. */
        usp_rule_set(rule, arch->sp, usp_at(arch->fp, -8));
        return query.after_call || !is_between_frames(all->space, query.pc) || refuse(rule);
    }
    if (!query.after_call && usp_trace_to_return(all, query, rule))
        return true;
    uint64_t blob = blob_at(vm, memory, address);
    const char *kind = blob ? text_at(runtime, usp_peek(memory, blob + vm->at[BLOB_NAME], 8)) : "";
    uint64_t words = *kind ? usp_peek(memory, blob + vm->at[BLOB_FRAME_SIZE], 4) : 0;
    if (strcmp(kind, "vtable chunks") == 0 || strcmp(kind, "InlineCacheBuffer") == 0) {
        usp_leaf_rule(arch, rule);
        return true;
    }
    if (strcmp(kind, "I2C/C2I adapters") == 0)
        return refuse(rule);
    /* A stub may keep its frame by rbp, but a method without a return is in its body. */
    if (words < 2 || words > LARGEST_FRAME || (!query.after_call && strcmp(kind, "nmethod") != 0))
        return false;
    usp_frame_pointer_rule(arch, rule);
    rule->cfa = usp_is(arch->sp, 8 * (int32_t)words);
    return true;
}

const usp_runtime_ops usp_hotspot_ops = {
    .module_names = (const char *const[]){"libjvm.so", NULL},
    .advice = "Java names its code when it is run with -XX:+UnlockDiagnosticVMOptions "
              "-XX:+DumpPerfMapAtExit, or after `jcmd PID Compiler.perfmap`. "
              "Methods that it interprets are all called Interpreter; -Xcomp compiles them.",
    .recognise = recognise,
    .find_rule = find_rule,
};
