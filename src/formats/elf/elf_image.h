/* An ELF file or mapping as an image. */
#ifndef USP_FORMATS_ELF_ELF_IMAGE_H
#define USP_FORMATS_ELF_ELF_IMAGE_H

#include "formats/elf/elf.h"

usp_status usp_elf_read_image(const usp_image_source *source, usp_arena *arena, usp_image *image,
                              usp_error *error);

/* The container of an image of USP_FORMAT_ELF. One read from memory has no sections. */
const usp_elf *usp_image_elf(const usp_image *image);

/* The dynamic symbols, found through the program headers, so also in memory or without sections. */
usp_elf_symbols usp_elf_dynamic_symbols(const usp_image *image);

#endif
