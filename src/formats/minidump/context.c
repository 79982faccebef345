#include "formats/minidump/context.h"

#include "arch/arch.h"

#include <unspool/windows.h>

enum { CONTROL = 1, INTEGER = 2, ARM64_VECTORS = 4, X64_VECTORS = 8, EVERY_GROUP = 0xf };
enum { X86_MARK = 0x10000, X64_MARK = 0x100000, ARM64_MARK = 0x400000 };
#define OLD_ARM64_MARK 0x80000000U

/* A run of registers that are valid when the context's flags have `group`. */
typedef struct {
    uint8_t first, count, group, stride;
    uint16_t offset;
} run;

typedef struct {
    const run *runs; /* Ends with a count of 0. */
    uint16_t flags_offset, least_size;
    uint8_t word_size;
} layout;

static const run x86_runs[] = {{USP_X86_EDI, 1, INTEGER, 4, 156}, {USP_X86_ESI, 1, INTEGER, 4, 160},
                               {USP_X86_EBX, 1, INTEGER, 4, 164}, {USP_X86_EDX, 1, INTEGER, 4, 168},
                               {USP_X86_ECX, 1, INTEGER, 4, 172}, {USP_X86_EAX, 1, INTEGER, 4, 176},
                               {USP_X86_EBP, 1, CONTROL, 4, 180}, {USP_X86_EIP, 1, CONTROL, 4, 184},
                               {USP_X86_ESP, 1, CONTROL, 4, 196}, {0}};

static const run x64_runs[] = {{USP_X86_64_RAX, 1, INTEGER, 8, 120},
                               {USP_X86_64_RCX, 1, INTEGER, 8, 128},
                               {USP_X86_64_RDX, 1, INTEGER, 8, 136},
                               {USP_X86_64_RBX, 1, INTEGER, 8, 144},
                               {USP_X86_64_RSP, 1, CONTROL, 8, 152},
                               {USP_X86_64_RBP, 1, INTEGER, 8, 160},
                               {USP_X86_64_RSI, 2, INTEGER, 8, 168},
                               {USP_X86_64_R8, 8, INTEGER, 8, 184},
                               {USP_X86_64_RIP, 1, CONTROL, 8, 248},
                               {USP_X86_64_XMM6, 20, X64_VECTORS, 8, 512},
                               {0}};

static const run arm64_runs[] = {{USP_ARM64_X0, 29, INTEGER, 8, 8},
                                 {USP_ARM64_FP, 4, CONTROL, 8, 240},
                                 {USP_ARM64_D8, 8, ARM64_VECTORS, 16, 400},
                                 {0}};

static const run old_arm64_runs[] = {
    {USP_ARM64_X0, 33, INTEGER, 8, 8}, {USP_ARM64_D8, 8, ARM64_VECTORS, 16, 412}, {0}};

static const layout x86 = {x86_runs, 0, 200, 4}, x64 = {x64_runs, 48, 256, 8},
                    arm64 = {arm64_runs, 0, 272, 8}, old_arm64 = {old_arm64_runs, 0, 272, 8};

static const layout *layout_of(usp_cpu cpu, size_t size) {
    const layout *found = cpu == USP_CPU_X86      ? &x86
                          : cpu == USP_CPU_X86_64 ? &x64
                          : cpu == USP_CPU_ARM64  ? &arm64
                                                  : NULL;
    return found && size >= found->least_size ? found : NULL;
}

static void read_runs(const layout *form, usp_span context, uint32_t groups,
                      usp_registers *registers) {
    for (const run *next = form->runs; next->count; next++) {
        for (unsigned i = 0; i < next->count && (groups & next->group); i++) {
            size_t offset = next->offset + (size_t)i * next->stride;
            if (usp_span_holds(context, offset, form->word_size))
                usp_registers_set(registers, next->first + i,
                                  usp_load_word(context.data + offset, form->word_size));
        }
    }
}

usp_status usp_registers_from_windows_context(usp_cpu cpu, const void *context, size_t size,
                                              usp_registers *registers) {
    const layout *form = layout_of(cpu, size);
    if (!form || !context || !registers)
        return USP_ERROR_ARGUMENT;
    usp_span bytes = {context, size};
    usp_registers_init(registers, cpu);
    read_runs(form, bytes, usp_load32(bytes.data + form->flags_offset), registers);
    return USP_OK;
}

usp_status usp_registers_to_windows_context(const usp_registers *registers, void *context,
                                            size_t size) {
    const layout *form = registers ? layout_of(registers->cpu, size) : NULL;
    if (!form || !context)
        return USP_ERROR_ARGUMENT;
    for (const run *next = form->runs; next->count; next++) {
        for (unsigned i = 0; i < next->count; i++) {
            size_t offset = next->offset + (size_t)i * next->stride;
            if ((registers->known & USP_BIT(next->first + i)) && offset + form->word_size <= size)
                memcpy((uint8_t *)context + offset, &registers->value[next->first + i],
                       form->word_size);
        }
    }
    return USP_OK;
}

/* Flags are the CPU's mark, between a byte of register groups and bits that the kernel sets. */
static bool has_mark(usp_span context, const layout *form, size_t whole_size, uint32_t mark) {
    const uint32_t bits_of_marks = 0x03ffff00;
    return context.size >= whole_size &&
           (usp_load32(context.data + form->flags_offset) & bits_of_marks) == mark;
}

static bool fits(usp_cpu cpu, usp_span context) {
    enum { X86_SIZE = 716, OLD_ARM64_SIZE = 796, ARM64_SIZE = 912, X64_SIZE = 1232 };
    if (cpu == USP_CPU_X86)
        return has_mark(context, &x86, X86_SIZE, X86_MARK);
    if (cpu == USP_CPU_X86_64)
        return has_mark(context, &x64, X64_SIZE, X64_MARK);
    return cpu == USP_CPU_ARM64 && (has_mark(context, &arm64, ARM64_SIZE, ARM64_MARK) ||
                                    (context.size >= OLD_ARM64_SIZE &&
                                     usp_load32(context.data) >> 8 == OLD_ARM64_MARK >> 8));
}

usp_cpu usp_context_cpu(usp_span context, usp_cpu likeliest) {
    const usp_cpu order[] = {likeliest, USP_CPU_X86_64, USP_CPU_ARM64, USP_CPU_X86};
    for (size_t i = 0; i < USP_COUNT(order); i++)
        if (fits(order[i], context))
            return order[i];
    return USP_CPU_UNKNOWN;
}

bool usp_context_read(usp_cpu cpu, usp_span context, usp_registers *registers) {
    const layout *form = layout_of(cpu, context.size);
    usp_registers_init(registers, cpu);
    if (!form)
        return false;
    uint32_t flags = usp_load32(context.data + form->flags_offset);
    if (form == &arm64 && (flags & OLD_ARM64_MARK) && !(flags & ARM64_MARK))
        form = &old_arm64;
    read_runs(form, context, flags & EVERY_GROUP ? flags : CONTROL | INTEGER, registers);
    const usp_arch *arch = usp_arch_for(cpu);
    return (registers->known & USP_BIT(arch->pc)) &&
           (registers->value[arch->pc] || registers->value[arch->sp]);
}

bool usp_context_read_compatibility(usp_span context, usp_registers *registers) {
    enum { CS_OFFSET = 56, CS_32_BIT = 0x23 };
    static const uint8_t wide[] = {USP_X86_64_RAX, USP_X86_64_RCX, USP_X86_64_RDX,
                                   USP_X86_64_RBX, USP_X86_64_RSP, USP_X86_64_RBP,
                                   USP_X86_64_RSI, USP_X86_64_RDI, USP_X86_64_RIP};
    usp_registers native;
    if (!usp_context_read(USP_CPU_X86_64, context, &native) ||
        usp_load16(context.data + CS_OFFSET) != CS_32_BIT)
        return false;
    usp_registers_init(registers, USP_CPU_X86);
    for (unsigned i = 0; i < USP_COUNT(wide); i++)
        if (native.known & USP_BIT(wide[i]))
            usp_registers_set(registers, i, (uint32_t)native.value[wide[i]]);
    return true;
}
