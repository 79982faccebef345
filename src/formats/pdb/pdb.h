/* Microsoft's program databases. Addresses are RVAs.
 *
 * A binary can be rearranged after linking. Its PDB then still speaks of the linker's layout, the
 * "source" addresses, and has OMAP tables that translate to and from the image's. */
#ifndef USP_FORMATS_PDB_PDB_H
#define USP_FORMATS_PDB_PDB_H

#include "formats/image.h"
#include "formats/pdb/msf.h"

typedef struct usp_pdb {
    usp_msf msf;
    uint32_t strings_stream;
    uint32_t symbols_stream; /* The records of public and global symbols. */
    usp_span modules;        /* These two are parts of the debug information stream. */
    usp_span contributions;
    usp_range *sections; /* In source addresses. Those without code are empty. */
    size_t section_count;
    usp_span to_source;
    usp_span from_source;
} usp_pdb;

bool usp_is_pdb(usp_span start);

/* An image without segments, at base 0, whose table is the x86 frame data. */
usp_status usp_pdb_read_image(const usp_image_source *source, usp_arena *arena, usp_image *image,
                              usp_error *error);

static inline bool usp_image_is_pdb(const usp_image *image) {
    return usp_is_pdb(image->file);
}

static inline const usp_pdb *usp_image_pdb(const usp_image *image) {
    return image->details;
}

/* The buffer that file names and frame programs are offsets into. */
usp_span usp_pdb_strings(const usp_pdb *pdb, usp_arena *arena, const char **problem);

/* A code section, numbered from 1; else an empty range. */
usp_range usp_pdb_code_section(const usp_pdb *pdb, uint16_t section);

/* The source address of an offset in a code section; else 0. */
uint64_t usp_pdb_code_address(const usp_pdb *pdb, uint16_t section, uint32_t offset);

/* Translates through an OMAP table, of which an empty one changes nothing. Gives 0 for an address
 * without a counterpart. `block`, if not NULL, receives the range that moves with `address`.
 * Async-signal-safe. */
uint64_t usp_omap_translate(usp_span omap, uint64_t address, usp_range *block);

/* Adds the two streams of frame data as one table. False if out of memory. */
bool usp_pdb_add_frame_table(usp_image *image, usp_arena *arena, usp_span frame_data, usp_span fpo);

#endif
