/* DWARF call frame information: .eh_frame and .debug_frame, in any container. */
#ifndef USP_FORMATS_DWARF_CFI_H
#define USP_FORMATS_DWARF_CFI_H

#include "formats/image.h"

typedef struct usp_cfi_section {
    const usp_arch *arch;
    usp_span bytes;
    uint64_t address;   /* Of `bytes`, for pc-relative pointers. */
    uint64_t text_base; /* For the rare pointers relative to text or data. */
    uint64_t data_base;
    bool is_debug_frame;
} usp_cfi_section;

/* Indexes a section in the arena, and adds it to the image as a table. False if out of memory. */
bool usp_cfi_add_table(usp_image *image, usp_arena *arena, const usp_cfi_section *section);

/* The same for an .eh_frame with an .eh_frame_hdr at `header`, whose index is used if it has one.
 * If `section` has no bytes, the header says where they are. */
bool usp_cfi_add_table_with_header(usp_image *image, usp_arena *arena,
                                   const usp_cfi_section *section, uint64_t header);

/* The same, but the header is read at each lookup instead of now, and no index is ever built. */
bool usp_cfi_add_lazy_table(usp_image *image, usp_arena *arena, const usp_cfi_section *section,
                            uint64_t header);

/* Looks through an image for an .eh_frame that nothing points to, and fills in where it is. */
void usp_cfi_search_image(const usp_image *image, usp_cfi_section *section);

/* The rule from the FDE at `offset`, for formats with an index of their own. Async-signal-safe. */
usp_lookup usp_cfi_rule_in_fde(const usp_cfi_section *section, const usp_image *image,
                               uint64_t offset, usp_query query, usp_answer *answer);

#endif
