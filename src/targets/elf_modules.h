/* From the mappings of a Linux process to its modules. */
#ifndef USP_TARGETS_ELF_MODULES_H
#define USP_TARGETS_ELF_MODULES_H

#include "targets/target.h"

typedef struct usp_file_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t inode;
    const char *path; /* Empty if anonymous; "[vdso]" and the like for the kernel's. */
    usp_protection protection;
    bool is_writable;
    bool is_readable;
    usp_module *module; /* Out: the module for which this is the first mapping of its file. */
} usp_file_mapping;

/* Adds a module for each loaded ELF image. The mappings must be in order, and the target's memory
 * readable. False if out of memory. */
bool usp_target_add_elf_modules(usp_target *target, usp_file_mapping *mappings, size_t count);

#endif
