#include "formats/minidump/context.h"

#include "arch/arch.h"
#include "arch/context_layout.h"

#include <unspool/windows.h>

/* Windows' own layout, if `size` is enough for it. */
static const usp_context_layout *layout_of(const usp_arch *arch, size_t size) {
    return arch && size >= arch->contexts->least_size ? arch->contexts : NULL;
}

static void read_runs(const usp_arch *arch, const usp_context_layout *form, usp_span context,
                      uint32_t groups, usp_registers *registers) {
    for (const usp_context_run *next = form->runs; next->count; next++) {
        for (unsigned i = 0; i < next->count && (groups & next->group); i++) {
            size_t offset = next->offset + (size_t)i * next->stride;
            if (usp_span_holds(context, offset, arch->word_size))
                usp_registers_set(registers, next->first + i,
                                  usp_load_word(context.data + offset, arch->word_size));
        }
    }
}

usp_status usp_registers_from_windows_context(usp_cpu cpu, const void *context, size_t size,
                                              usp_registers *registers) {
    const usp_arch *arch = usp_arch_for(cpu);
    const usp_context_layout *form = layout_of(arch, size);
    if (!form || !context || !registers)
        return USP_ERROR_ARGUMENT;
    usp_span bytes = {context, size};
    usp_registers_init(registers, cpu);
    read_runs(arch, form, bytes, usp_load32(bytes.data + form->flags_offset), registers);
    return USP_OK;
}

usp_status usp_registers_to_windows_context(const usp_registers *registers, void *context,
                                            size_t size) {
    if (!registers)
        return USP_ERROR_ARGUMENT;
    const usp_arch *arch = usp_arch_for(registers->cpu);
    const usp_context_layout *form = layout_of(arch, size);
    if (!form || !context)
        return USP_ERROR_ARGUMENT;
    for (const usp_context_run *next = form->runs; next->count; next++) {
        for (unsigned i = 0; i < next->count; i++) {
            size_t offset = next->offset + (size_t)i * next->stride;
            if ((registers->known & USP_BIT(next->first + i)) && offset + arch->word_size <= size)
                memcpy((uint8_t *)context + offset, &registers->value[next->first + i],
                       arch->word_size);
        }
    }
    return USP_OK;
}

static uint32_t flags_in(const usp_context_layout *form, usp_span context) {
    return usp_load32(context.data + form->flags_offset);
}

static bool has_mark(const usp_context_layout *form, usp_span context) {
    return (flags_in(form, context) & form->mark_bits) == form->mark;
}

static bool fits(const usp_arch *arch, usp_span context) {
    for (const usp_context_layout *form = arch->contexts; form->runs; form++)
        if (context.size >= form->whole_size && has_mark(form, context))
            return true;
    return false;
}

usp_cpu usp_context_cpu(usp_span context, usp_cpu likeliest) {
    if (usp_arch_for(likeliest) && fits(usp_arch_for(likeliest), context))
        return likeliest;
    const usp_arch *const *arch = usp_all_archs;
    while (*arch && !fits(*arch, context))
        arch++;
    return usp_cpu_of(*arch);
}

bool usp_context_read(usp_cpu cpu, usp_span context, usp_registers *registers) {
    enum { EVERY_GROUP = 0xf };
    const usp_arch *arch = usp_arch_for(cpu);
    const usp_context_layout *form = layout_of(arch, context.size);
    usp_registers_init(registers, cpu);
    if (!form)
        return false;
    for (const usp_context_layout *other = form + 1; other->runs; other++)
        form = has_mark(other, context) ? other : form;
    uint32_t groups = flags_in(form, context) & EVERY_GROUP;
    read_runs(arch, form, context, groups ? groups : USP_CONTEXT_CONTROL | USP_CONTEXT_INTEGER,
              registers);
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

bool usp_context_flags_register(usp_cpu cpu, usp_span context, uint64_t *value) {
    enum { OLD_ARM64_OFFSET = 272 };
    static const uint8_t offsets[] = {
        [USP_CPU_X86] = 192, [USP_CPU_X86_64] = 68, [USP_CPU_ARM64] = 4, [USP_CPU_ARM] = 68};
    if (cpu >= USP_COUNT(offsets) || usp_context_cpu(context, cpu) != cpu)
        return false;
    bool is_old_arm64 = cpu == USP_CPU_ARM64 && usp_load32(context.data) >> 8 == 0x800000;
    *value = usp_load32(context.data + (is_old_arm64 ? OLD_ARM64_OFFSET : offsets[cpu]));
    return true;
}
