/* qemu-user, and Linux before 3.7, write cores that do not list the mapped files. */
#ifndef USP_TARGETS_UNLISTED_FILES_H
#define USP_TARGETS_UNLISTED_FILES_H

#include "targets/elf_modules.h"

/* Addresses from the auxiliary vector; 0 where it has none. */
typedef struct usp_auxiliary {
    uint64_t entry, program_headers, program_path, loader, vdso;
} usp_auxiliary;

/* Gives paths to the mappings of the program, and of the libraries in the loader's list. The
 * mappings must be in order, and the target's regions sealed. */
void usp_name_unlisted_files(usp_target *target, unsigned word_size, const usp_auxiliary *given,
                             usp_file_mapping *mappings, size_t count);

#endif
