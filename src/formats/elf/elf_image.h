/* An ELF file or mapping as an image. */
#ifndef USP_FORMATS_ELF_ELF_IMAGE_H
#define USP_FORMATS_ELF_ELF_IMAGE_H

#include "formats/elf/elf.h"

/* The `details` of an image of USP_FORMAT_ELF. */
typedef struct usp_elf_details {
    usp_elf elf;
    uint64_t load_bias; /* In memory, a loader may have added this to the dynamic section. */
} usp_elf_details;

/* Async-signal-safe for a mapped source that is, with a fixed arena and no `error`. */
usp_status usp_elf_read_image(const usp_image_source *source, usp_arena *arena, usp_image *image,
                              usp_error *error);

/* The container of an image of USP_FORMAT_ELF. One read from memory has no sections. */
const usp_elf *usp_image_elf(const usp_image *image);

/* The dynamic symbols, found through the program headers, so also in memory or without sections. */
usp_elf_symbols usp_elf_dynamic_symbols(const usp_image *image);

/* As usp_image's each_function and import_at. */
void usp_elf_each_function(const usp_image *image,
                           void (*visit)(void *context, uint64_t address, const char *name),
                           void *context);
const char *usp_elf_import_at(const usp_image *image, uint64_t slot);
bool usp_elf_imports_own(const usp_image *image, uint64_t slot);

#endif
