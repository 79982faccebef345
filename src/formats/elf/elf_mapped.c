/* The headers of an ELF image as a loader has mapped it. */
#include "formats/elf/elf.h"

enum { PAGE = 4096 };

/* Whether the program headers are at `offset` from the ELF header: if so, they say so. */
static bool has_program_headers_at(usp_elf *elf, const usp_image_source *source, uint64_t offset) {
    usp_elf trial = *elf;
    if (!usp_elf_take_program_headers(&trial,
                                      usp_source_bytes(source, offset, elf->program_headers_size)))
        return false;
    uint64_t address = usp_elf_extent(&trial).start + offset;
    for (size_t i = 0; i < trial.segment_count; i++) {
        usp_elf_segment segment = usp_elf_segment_at(&trial, i);
        uint64_t inside = elf->program_headers_offset - segment.offset;
        if (segment.type == USP_PT_LOAD && inside < segment.file_size &&
            segment.address + inside == address) {
            *elf = trial;
            return true;
        }
    }
    return false;
}

/* A loader keeps each byte's place in its page, and the segment that a tool adds is the last. */
static void seek_program_headers(usp_elf *elf, const usp_image_source *source) {
    enum { LARGEST = 16 * PAGE, MOST_PAGES = 65536 };
    uint64_t stated = elf->program_headers_offset, pages = source->mapped_size / PAGE + 1;
    if (elf->program_headers_size > LARGEST || has_program_headers_at(elf, source, stated))
        return;
    for (uint64_t back = 1; back <= usp_min(pages, MOST_PAGES); back++)
        if (has_program_headers_at(elf, source, (pages - back) * PAGE + stated % PAGE))
            return;
}

usp_status usp_elf_open_mapped(usp_elf *elf, const usp_image_source *source, usp_error *error) {
    usp_status status = usp_elf_open(elf, usp_source_bytes(source, 0, PAGE), error);
    elf->section_count = 0;
    if (status == USP_OK && elf->is_cut &&
        !usp_elf_take_program_headers(elf, source->program_headers))
        seek_program_headers(elf, source);
    return status;
}

usp_span usp_elf_mapped_build_id(const usp_elf *elf, const usp_image_source *source) {
    uint64_t base = usp_elf_extent(elf).start;
    usp_span id = {0};
    for (size_t i = 0; i < elf->segment_count && !id.size; i++) {
        usp_elf_segment notes = usp_elf_segment_at(elf, i);
        if (notes.type == USP_PT_NOTE)
            id = usp_elf_build_id_in(
                usp_source_bytes(source, notes.address - base, usp_min(notes.file_size, PAGE)),
                notes.alignment);
    }
    return id;
}
