/* Walks over arbitrary registers, stacks, code and unwind tables of each binary format. */
#include "formats/dwarf/cfi.h"
#include "formats/macho/compact.h"
#include "formats/pe/function_table.h"
#include "harness.h"
#include "space/add_module.h"

enum { FUNCTIONS = 6, CODE = 32, TABLE = 23, REGISTERS = 34, STACK = 0x70000, WORDS = 192 };

/* Registers and stack words take a byte each, which `expand` makes a value that leads somewhere. */
typedef struct {
    uint8_t cpu_and_format, flags;
    uint8_t registers[REGISTERS];
    uint8_t tables[FUNCTIONS][TABLE];
    uint8_t code[FUNCTIONS * CODE];
    uint8_t stack[WORDS];
} input;

enum { CIE_SIZE = 24, FDE_SIZE = 17 + TABLE, UNWIND_INFO_SIZE = TABLE + 1 };

/* What is at MEMORY. Generated code follows it: some with frame pointers, some with a callback. */
typedef struct {
    uint8_t code[FUNCTIONS * CODE];
    uint8_t unwind_data[CIE_SIZE + FUNCTIONS * FDE_SIZE];
    uint32_t function_table[3 * FUNCTIONS];
} memory;

enum { CHAINED = MEMORY + 0x400, MANAGED = CHAINED + 8, GENERATED_SIZE = 8 };

static uint64_t expand(uint8_t byte, size_t word) {
    if (byte < 112)
        return byte < 96 ? MEMORY + 2U * byte : CHAINED + 2 * (byte - 96U);
    if (byte < 240)
        return STACK + word * (byte - 112U);
    return byte == 255 ? UINT64_MAX >> (64 - 8 * word) : byte - 240U;
}

static usp_span write_eh_frame(usp_cpu cpu, const input *in, memory *out) {
    static const char cies[][CIE_SIZE + 1] = {
        [USP_CPU_X86] = "\x14\0\0\0\0\0\0\0\1zR\0\1\x7c\x08\1\3\x0c\4\4\x88\1",
        [USP_CPU_X86_64] = "\x14\0\0\0\0\0\0\0\1zR\0\1\x78\x10\1\3\x0c\7\x08\x90\1",
        [USP_CPU_ARM64] = "\x14\0\0\0\0\0\0\0\1zR\0\4\x78\x1e\1\3\x0c\x1f\x10\x9e\1",
    };
    memcpy(out->unwind_data, cies[cpu], CIE_SIZE);
    /* The last function has no entry. */
    for (uint32_t i = 0, at = CIE_SIZE; i + 1 < FUNCTIONS; i++, at += FDE_SIZE) {
        uint32_t head[] = {FDE_SIZE - 4, at + 4, MEMORY + i * CODE, CODE};
        memcpy(out->unwind_data + at, head, sizeof head);
        memcpy(out->unwind_data + at + sizeof head + 1, in->tables[i], TABLE);
    }
    return USP_SPAN_OF(out->unwind_data);
}

static usp_span write_function_table(usp_cpu cpu, const input *in, memory *out) {
    uint32_t *next = out->function_table;
    for (uint32_t i = 0; i + 1 < FUNCTIONS; i++) {
        uint32_t first = usp_load32(in->tables[i]), at = i * UNWIND_INFO_SIZE;
        memcpy(out->unwind_data + at, in->tables[i], TABLE);
        *next++ = i * CODE;
        if (cpu == USP_CPU_X86_64)
            *next++ = (i + 1) * CODE;
        /* On arm64, packed data; on x86-64, an indirect entry. */
        bool is_own = cpu == USP_CPU_ARM64 ? in->tables[i][TABLE - 1] & 1 : (first & 7) == 7;
        *next++ = is_own ? first >> (cpu == USP_CPU_ARM64 ? 0 : 8)
                         : (uint32_t)offsetof(memory, unwind_data) + at;
    }
    return (usp_span){(uint8_t *)out->function_table, 4 * (size_t)(next - out->function_table)};
}

static usp_lookup find_compact_rule(const void *in, const usp_image *image, usp_query query,
                                    usp_answer *answer) {
    uint64_t index = (usp_query_address(query) - MEMORY) / CODE, start = MEMORY + index * CODE;
    if (index >= FUNCTIONS)
        return USP_LOOKUP_NONE;
    answer->function = (usp_range){start, start + CODE};
    answer->row_end = 0;
    return usp_compact_rule(image, usp_load32(((const input *)in)->tables[index]), start, answer);
}

static bool next_compact_function(const void *in, const usp_image *image, uint64_t address,
                                  usp_range *function) {
    (void)in, (void)image;
    function->start = usp_max(address, MEMORY) / CODE * CODE;
    function->end = function->start + CODE;
    return function->start < MEMORY + FUNCTIONS * CODE;
}

static void add_table(usp_image_file *file, const input *in, memory *out) {
    static const usp_front_end compact = {"compact", find_compact_rule, next_compact_function};
    usp_image *image = &file->image;
    if (image->format == USP_FORMAT_MACHO) {
        usp_image_add_table(image, &compact, in);
    } else if (image->format == USP_FORMAT_PE) {
        usp_function_table table = {write_function_table(image->arch->cpu, in, out), MEMORY, false};
        REQUIRE(usp_function_table_add(image, &file->arena, &table));
    } else {
        usp_cfi_section section = {image->arch, write_eh_frame(image->arch->cpu, in, out),
                                   .address = MEMORY + offsetof(memory, unwind_data)};
        REQUIRE(usp_cfi_add_table(image, &file->arena, &section));
    }
}

static void add_binary(usp_space *space, usp_format format, const input *in, memory *out,
                       usp_segment segments[2]) {
    segments[0] = (usp_segment){MEMORY, sizeof out->code, USP_SPAN_OF(out->code), true};
    usp_span data = usp_span_from((usp_span){out->code, sizeof *out}, sizeof out->code);
    segments[1] = (usp_segment){MEMORY + sizeof out->code, data.size, data, false};
    usp_image_file *file = usp_image_file_create(false);
    file->image = (usp_image){.format = format,
                              .code_id = "01", /* It has no headers to take a fingerprint of. */
                              .arch = usp_arch_for(usp_space_cpu(space)),
                              .base = MEMORY,
                              .size = sizeof *out,
                              .segments = segments,
                              .segment_count = 2};
    add_table(file, in, out);
    usp_module_info info = {.base = MEMORY};
    REQUIRE(usp_space_adopt(space, usp_module_create(&info, file, false), NULL) == USP_OK);
    usp_image_file_release(file);
}

static void add_copied_table(usp_space *space, const input *in, memory *out) {
    usp_runtime_code code = {sizeof code,
                             USP_RUNTIME_FUNCTION_TABLE,
                             MEMORY,
                             sizeof out->code,
                             .table = MEMORY + offsetof(memory, function_table),
                             write_function_table(usp_space_cpu(space), in, out).size,
                             MEMORY};
    usp_error error;
    succeeded(usp_space_add_runtime_code(space, &code, &error), &error);
}

static usp_runtime_result step_managed(void *context, usp_registers *registers) {
    const input *in = context;
    size_t word = registers->cpu == USP_CPU_X86 ? 4 : 8;
    const uint8_t *plan = in->tables[FUNCTIONS - 1];
    usp_registers_set_frame(registers, expand(plan[5], word), expand(plan[6], word),
                            expand(plan[7], word));
    return plan[8] % 3U;
}

static usp_protection protection_at(void *context, uint64_t address) {
    (void)context;
    return address - MEMORY < FUNCTIONS * CODE || address - CHAINED < 0x18
               ? USP_PROTECTION_EXECUTABLE
               : USP_PROTECTION_NOT_EXECUTABLE;
}

static void walk(usp_space *space, const input *in) {
    usp_cpu cpu = usp_space_cpu(space);
    size_t word = cpu == USP_CPU_X86 ? 4 : 8;
    uint8_t *stack = malloc(WORDS * word); /* Of the exact size, so that a stray read is caught. */
    REQUIRE(stack);
    for (size_t i = 0; i < WORDS; i++)
        memcpy(stack + i * word, &(uint64_t){expand(in->stack[i], word)}, word);
    usp_registers registers;
    usp_registers_init(&registers, cpu);
    for (uint32_t i = 0; i < REGISTERS && usp_register_name(cpu, i); i++)
        if (in->registers[i])
            usp_registers_set(&registers, i, expand(in->registers[i], word));
    usp_registers_set_frame(&registers, expand(in->registers[0], word),
                            STACK + word * (in->registers[1] % 4U), expand(in->registers[2], word));
    registers.flags = in->flags >> 7;
    uint32_t flags = in->flags & 0x7fU & ~(uint32_t)USP_WALK_NO_CACHE;
    usp_walk_options options = {sizeof options, flags, stack, STACK, WORDS * word};
    REQUIRE(usp_trail_create(1024, &options.trail, NULL) == USP_OK);
    walk_every_way(space, &registers, options);
    /* A trail can only mislead once the stack has changed. */
    const uint8_t *change = &in->tables[FUNCTIONS - 1][9];
    memcpy(stack + change[0] % WORDS * word, &(uint64_t){expand(change[1], word)}, word);
    walk_every_way(space, &registers, options);
    usp_trail_destroy(options.trail);
    free(stack);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static const usp_os systems[] = {USP_OS_WINDOWS, USP_OS_LINUX, USP_OS_WINDOWS, USP_OS_MACOS};
    input in = {0};
    memcpy(&in, bytes, usp_clamp(size, sizeof in));
    usp_cpu cpu = in.cpu_and_format % 3U + 1;
    usp_format format = cpu == USP_CPU_X86 ? USP_FORMAT_ELF : in.cpu_and_format / 3U % 4;
    memory out = {0};
    memcpy(out.code, in.code, sizeof out.code);
    usp_span readable = {out.code, sizeof out};
    usp_space *space = small_space(
        (usp_space_options){.cpu = cpu,
                            .os = systems[format],
                            .read = read_span,
                            .protection = in.flags & USP_WALK_NO_CACHE ? protection_at : NULL,
                            .memory_context = &readable});
    usp_segment segments[2];
    if (format)
        add_binary(space, format, &in, &out, segments);
    else
        add_copied_table(space, &in, &out);
    usp_runtime_code chained = {sizeof chained, USP_RUNTIME_FRAME_POINTER, CHAINED, GENERATED_SIZE};
    usp_runtime_code managed = {sizeof managed, USP_RUNTIME_CALLBACK, MANAGED,
                                GENERATED_SIZE, .step = step_managed, &in};
    REQUIRE(usp_space_add_runtime_code(space, &chained, NULL) == USP_OK &&
            usp_space_add_runtime_code(space, &managed, NULL) == USP_OK);
    walk(space, &in);
    usp_space_destroy(space);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
    return mutate_in_place(bytes, size, capacity, seed);
}
