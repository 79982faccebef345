/* The records of a CFI section: CIEs, FDEs, and the encoded pointers in them.
 * All of it is async-signal-safe. */
#ifndef USP_FORMATS_DWARF_ENTRY_H
#define USP_FORMATS_DWARF_ENTRY_H

#include "formats/dwarf/cfi.h"

enum { USP_PE_ABSPTR = 0, USP_PE_DATAREL_SDATA4 = 0x3b, USP_PE_OMIT = 0xff };

/* Readers here span the section up to the end of their record, so that offsets stay the
 * section's. */
typedef struct usp_cie {
    usp_reader instructions;
    uint64_t offset; /* Lets the next FDE reuse this CIE. */
    uint64_t code_alignment;
    int64_t data_alignment;
    uint64_t return_column;
    uint8_t address_size;
    uint8_t segment_size;
    uint8_t pointer_encoding;
    bool has_augmentation_data;
    bool is_signal_frame;
    bool is_valid;
} usp_cie;

typedef struct usp_fde {
    usp_reader instructions; /* Its `problem` is the whole FDE's. */
    usp_range range;
    usp_cie cie; /* Zero it before the first use. */
} usp_fde;

typedef enum usp_record {
    USP_RECORD_FDE,
    USP_RECORD_OTHER,   /* A CIE or padding. */
    USP_RECORD_DAMAGED, /* An FDE that cannot be read, but can be skipped. */
    USP_RECORD_END
} usp_record;

/* Reads the record at `*offset` and moves past it. */
usp_record usp_cfi_read_record(const usp_cfi_section *section, const usp_image *image,
                               uint64_t *offset, usp_fde *fde);

/* What relative and indirect pointers are resolved against. */
typedef struct usp_pointer_bases {
    const usp_cfi_section *section;
    const usp_image *image; /* Needed for indirect pointers only. */
    uint64_t function;
    uint8_t address_size;
} usp_pointer_bases;

/* Reads a DW_EH_PE pointer from a reader over the section. */
uint64_t usp_cfi_read_pointer(usp_reader *reader, uint8_t encoding, const usp_pointer_bases *bases);

#endif
