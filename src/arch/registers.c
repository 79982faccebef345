/* The public register context. */
#include "arch/arch.h"

void usp_registers_init(usp_registers *registers, usp_cpu cpu) {
    *registers = (usp_registers){.cpu = cpu};
}

void usp_registers_set(usp_registers *registers, uint32_t index, uint64_t value) {
    if (index >= USP_COUNT(registers->value))
        return;
    registers->value[index] = value;
    registers->known |= USP_BIT(index);
}

void usp_registers_set_frame(usp_registers *registers, uint64_t pc, uint64_t sp, uint64_t fp) {
    const usp_arch *arch = usp_arch_for(registers->cpu);
    if (!arch)
        return;
    usp_registers_set(registers, arch->pc, pc);
    usp_registers_set(registers, arch->sp, sp);
    usp_registers_set(registers, arch->fp, fp);
}

const char *usp_register_name(usp_cpu cpu, uint32_t index) {
    const usp_arch *arch = usp_arch_for(cpu);
    return arch && index < arch->register_count ? arch->register_names[index] : NULL;
}

const char *usp_cpu_name(usp_cpu cpu) {
    const usp_arch *arch = usp_arch_for(cpu);
    return arch ? arch->names[0] : "unknown";
}

const char *usp_os_name(usp_os os) {
    static const char *const names[] = {
        [USP_OS_UNKNOWN] = "unknown", [USP_OS_LINUX] = "linux", [USP_OS_ANDROID] = "android",
        [USP_OS_WINDOWS] = "windows", [USP_OS_MACOS] = "macos", [USP_OS_IOS] = "ios",
    };
    return names[os < USP_COUNT(names) ? os : USP_OS_UNKNOWN];
}
