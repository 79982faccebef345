#include "formats/dwarf/entry.h"

enum {
    PE_FORMAT = 0x0f,
    PE_ULEB128 = 0x01,
    PE_UDATA2 = 0x02,
    PE_UDATA4 = 0x03,
    PE_UDATA8 = 0x04,
    PE_SIGNED = 0x08,
    PE_SLEB128 = 0x09,
    PE_SDATA2 = 0x0a,
    PE_SDATA4 = 0x0b,
    PE_SDATA8 = 0x0c,
    PE_BASE = 0x70,
    PE_PCREL = 0x10,
    PE_TEXTREL = 0x20,
    PE_DATAREL = 0x30,
    PE_FUNCREL = 0x40,
    PE_ALIGNED = 0x50,
    PE_INDIRECT = 0x80
};

enum { LARGEST_CIE = 4096 };

static uint64_t read_value(usp_reader *reader, uint8_t encoding, unsigned address_size) {
    switch (encoding & PE_FORMAT) {
    case PE_SDATA4:
        return (uint64_t)(int32_t)usp_read32(reader);
    case USP_PE_ABSPTR:
    case PE_SIGNED:
        return usp_read_word(reader, address_size);
    case PE_ULEB128:
        return usp_read_uleb(reader);
    case PE_SLEB128:
        return (uint64_t)usp_read_sleb(reader);
    case PE_UDATA2:
        return usp_read16(reader);
    case PE_SDATA2:
        return (uint64_t)(int16_t)usp_read16(reader);
    case PE_UDATA4:
        return usp_read32(reader);
    case PE_UDATA8:
    case PE_SDATA8:
        return usp_read64(reader);
    default:
        usp_reader_fail(reader, "a pointer has an unknown encoding");
        return 0;
    }
}

USP_HOT uint64_t usp_cfi_read_pointer(usp_reader *reader, uint8_t encoding,
                                      const usp_pointer_bases *bases) {
    const usp_cfi_section *section = bases->section;
    uint64_t here = section->address + reader->offset, base = 0;
    switch (encoding & PE_BASE) {
    case PE_PCREL:
        base = here;
        break;
    case USP_PE_ABSPTR:
        break;
    case PE_TEXTREL:
        base = section->text_base;
        break;
    case PE_DATAREL:
        base = section->data_base;
        break;
    case PE_FUNCREL:
        base = bases->function;
        break;
    case PE_ALIGNED:
        usp_reader_skip(reader, usp_align_up(here, bases->address_size) - here);
        break;
    default:
        usp_reader_fail(reader, "a pointer has an unknown base");
    }
    uint64_t pointer = base + read_value(reader, encoding, bases->address_size);
    if (section->arch->word_size == 4)
        pointer &= UINT32_MAX;
    if (!(encoding & PE_INDIRECT))
        return pointer;
    usp_span slot = usp_image_bytes(bases->image, pointer, bases->address_size);
    if (slot.size >= bases->address_size)
        return usp_load_word(slot.data, bases->address_size);
    usp_reader_fail(reader, "an indirect pointer leads outside the image");
    return 0;
}

typedef struct {
    usp_reader body; /* After the id. */
    uint64_t cie_offset;
    bool is_cie;
    bool is_empty;
} record_header;

static record_header read_header(const usp_cfi_section *section, uint64_t offset) {
    record_header header = {.body = usp_reader_at(section->bytes, offset)};
    usp_reader *body = &header.body;
    uint64_t length = usp_read32(body);
    bool is_dwarf64 = length == UINT32_MAX;
    if (is_dwarf64)
        length = usp_read64(body);
    if (length > usp_reader_left(body))
        usp_reader_fail(body, "a record runs past the end of the section");
    if (body->problem)
        return header;
    body->span.size = body->offset + (size_t)length;
    header.is_empty = length == 0;
    if (header.is_empty)
        return header;

    /* .debug_frame names a CIE by its offset. .eh_frame counts back to it, always in 32 bits. */
    uint64_t id_offset = body->offset;
    if (section->is_debug_frame) {
        header.cie_offset = usp_read_word(body, is_dwarf64 ? 8 : 4);
        header.is_cie = header.cie_offset == (is_dwarf64 ? UINT64_MAX : UINT32_MAX);
    } else {
        header.cie_offset = id_offset - usp_read32(body);
        header.is_cie = header.cie_offset == id_offset;
    }
    return header;
}

static void read_augmentation(const usp_cfi_section *section, const char *letters, usp_cie *cie) {
    usp_reader *reader = &cie->instructions;
    if (!*letters)
        return;
    if (*letters != 'z') {
        cie->is_signal_frame = strcmp(letters, "S") == 0;
        if (!cie->is_signal_frame)
            usp_reader_fail(reader, "a CIE has an unknown augmentation");
        return;
    }
    cie->has_augmentation_data = true;
    uint64_t size = usp_read_uleb(reader);
    usp_reader data = *reader;
    usp_reader_skip(reader, size);
    for (letters++; *letters; letters++) {
        if (*letters == 'R') {
            cie->pointer_encoding = usp_read8(&data);
        } else if (*letters == 'L') {
            usp_reader_skip(&data, 1);
        } else if (*letters == 'P') {
            usp_pointer_bases bases = {.section = section, .address_size = cie->address_size};
            uint8_t encoding = usp_read8(&data);
            if (encoding != USP_PE_OMIT)
                usp_cfi_read_pointer(&data, (uint8_t)(encoding & ~PE_INDIRECT), &bases);
        } else if (*letters == 'S') {
            cie->is_signal_frame = true;
        } else if (*letters != 'B' && *letters != 'G') { /* arm64's signing key and tagged stack */
            break; /* The size lets us skip what we do not know. */
        }
    }
    if (data.problem)
        usp_reader_fail(reader, data.problem);
}

static void read_cie(const usp_cfi_section *section, uint64_t offset, usp_cie *cie) {
    record_header header = read_header(section, offset);
    *cie = (usp_cie){
        .instructions = header.body, .offset = offset, .address_size = section->arch->word_size};
    usp_reader *reader = &cie->instructions;
    if (!header.is_cie)
        usp_reader_fail(reader, "an FDE points to something that is not a CIE");
    /* Every FDE reads its CIE again. A compiler's has some 30 bytes. */
    if (usp_reader_left(reader) > LARGEST_CIE)
        usp_reader_fail(reader, "a CIE is larger than the limit of 4 KiB");
    uint8_t version = usp_read8(reader);
    if (version != 1 && version != 3 && version != 4)
        usp_reader_fail(reader, "a CIE has an unknown version");
    const char *augmentation = usp_read_string(reader);
    if (augmentation[0] == 'e' && augmentation[1] == 'h') { /* gcc 2's exception table */
        usp_reader_skip(reader, cie->address_size);
        augmentation += 2;
    }
    if (version == 4) {
        cie->address_size = usp_read8(reader);
        cie->segment_size = usp_read8(reader);
        if (cie->address_size != 4 && cie->address_size != 8) {
            usp_reader_fail(reader, "a CIE has an address size other than 4 or 8");
            return;
        }
    }
    cie->code_alignment = usp_read_uleb(reader);
    cie->data_alignment = usp_read_sleb(reader);
    cie->return_column = version == 1 ? usp_read8(reader) : usp_read_uleb(reader);
    read_augmentation(section, augmentation, cie);
    cie->is_valid = !reader->problem;
}

USP_HOT usp_record usp_cfi_read_record(const usp_cfi_section *section, const usp_image *image,
                                       uint64_t *offset, usp_fde *fde) {
    record_header header = read_header(section, *offset);
    fde->instructions = header.body;
    usp_reader *reader = &fde->instructions;
    if (reader->problem || (header.is_empty && !section->is_debug_frame))
        return USP_RECORD_END;
    *offset = reader->span.size;
    if (header.is_cie || header.is_empty)
        return USP_RECORD_OTHER;

    usp_cie *cie = &fde->cie;
    if (!cie->is_valid || cie->offset != header.cie_offset)
        read_cie(section, header.cie_offset, cie);
    if (!cie->is_valid) {
        usp_reader_fail(reader, cie->instructions.problem);
        return USP_RECORD_DAMAGED;
    }
    usp_pointer_bases bases = {section, image, .address_size = cie->address_size};
    usp_reader_skip(reader, cie->segment_size);
    fde->range.start = usp_cfi_read_pointer(reader, cie->pointer_encoding, &bases);
    fde->range.end =
        fde->range.start + read_value(reader, cie->pointer_encoding, cie->address_size);
    if (cie->has_augmentation_data)
        usp_reader_skip(reader, usp_read_uleb(reader));
    return reader->problem ? USP_RECORD_DAMAGED : USP_RECORD_FDE;
}
