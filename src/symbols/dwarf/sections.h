/* DWARF's sections, whichever container holds them. */
#ifndef USP_SYMBOLS_DWARF_SECTIONS_H
#define USP_SYMBOLS_DWARF_SECTIONS_H

#include "base/alloc.h"
#include "base/intervals.h"
#include "formats/image.h"

/* A section as it is stored, by its name in ELF, and not yet loaded. Empty if there is none. */
usp_span usp_raw_section(const usp_image *image, const char *name);

/* The same, loaded. */
usp_span usp_section_bytes(const usp_image *image, const char *name);

/* A section, inflated into the arena if need be. If it was not, it is still to be loaded. */
usp_status usp_section_content(const usp_image *image, const char *name, usp_arena *arena,
                               usp_span *content, usp_error *error);

bool usp_section_is_compressed(const usp_image *image, const char *name);

bool usp_has_dwarf(const usp_image *image);

/* In bytes; 0 if the file has none. ELF's dynamic symbols and PE's exports do not count. */
size_t usp_symbol_table_size(const usp_image *image);

/* Whether the image has DWARF, or is what was stripped from a binary that had only symbols. */
bool usp_is_debug_file(const usp_image *image);

typedef USP_VECTOR(usp_interval) usp_code_ranges;

/* Lists the sections of code, ready to be searched. False if out of memory. */
bool usp_list_code(const usp_image *image, usp_code_ranges *code);

#endif
