/* The dynamic section of an object that this process has loaded. */
#ifndef USP_TARGETS_LINUX_DYNAMIC_SECTION_H
#define USP_TARGETS_LINUX_DYNAMIC_SECTION_H

#include "base/compiler.h"

#include <link.h>

/* NULL if it has none. */
static inline const ElfW(Dyn) * usp_dynamic_entries(const struct dl_phdr_info *object) {
    for (size_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
            return (const ElfW(Dyn) *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
    return NULL;
}

/* 0 if there is no such entry. */
static inline uintptr_t usp_dynamic_number(const ElfW(Dyn) * entries, intptr_t tag) {
    for (const ElfW(Dyn) *entry = entries; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* Whether an entry has been relocated depends on the loader, the CPU and the object. */
static inline const void *usp_dynamic_pointer(const ElfW(Dyn) * entries, uintptr_t bias,
                                              intptr_t tag) {
    uintptr_t address = usp_dynamic_number(entries, tag);
    return (const void *)(address && address < bias ? address + bias : address);
}

#endif
