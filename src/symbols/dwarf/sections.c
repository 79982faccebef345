#include "symbols/dwarf/sections.h"

#include "formats/elf/elf_image.h"
#include "formats/macho/macho.h"
#include "formats/pe/pe.h"

#include <stdio.h>

/* A PDB or a Breakpad file has the format of its binary, but no container. */
static usp_format container_of(const usp_image *image) {
    if (usp_is_elf(image->file))
        return USP_FORMAT_ELF;
    return image->segment_count && image->file.size ? image->format : USP_FORMAT_UNKNOWN;
}

usp_span usp_raw_section(const usp_image *image, const char *name) {
    usp_format format = container_of(image);
    if (format == USP_FORMAT_ELF) {
        usp_elf_section section;
        if (usp_elf_find_section(usp_image_elf(image), name, &section))
            return section.stored;
    } else if (format == USP_FORMAT_PE) {
        const usp_pe_section *section = usp_pe_section_named(usp_image_pe(image), name);
        if (section)
            return section->stored;
    } else if (format == USP_FORMAT_MACHO) {
        char cut[17];
        (void)snprintf(cut, sizeof cut, "__%.14s", name + 1);
        const usp_macho_section *section = usp_macho_section_named(usp_image_macho(image), cut);
        if (section)
            return section->stored;
    }
    return (usp_span){0};
}

usp_span usp_section_bytes(const usp_image *image, const char *name) {
    return usp_file_load(image->storage, usp_raw_section(image, name));
}

usp_status usp_section_content(const usp_image *image, const char *name, usp_arena *arena,
                               usp_span *content, usp_error *error) {
    *content = usp_raw_section(image, name);
    usp_elf_section section;
    if (content->size && container_of(image) == USP_FORMAT_ELF &&
        usp_elf_find_section(usp_image_elf(image), name, &section) &&
        usp_elf_is_compressed(&section))
        return usp_elf_section_content(usp_image_elf(image), &section, arena, content, error);
    return USP_OK;
}

bool usp_section_is_compressed(const usp_image *image, const char *name) {
    usp_elf_section section;
    return container_of(image) == USP_FORMAT_ELF &&
           usp_elf_find_section(usp_image_elf(image), name, &section) &&
           usp_elf_is_compressed(&section);
}

bool usp_has_dwarf(const usp_image *image) {
    return usp_raw_section(image, ".debug_info").size > 0;
}

size_t usp_symbol_table_size(const usp_image *image) {
    usp_format format = container_of(image);
    return format == USP_FORMAT_PE      ? usp_image_pe(image)->coff_symbols.size
           : format == USP_FORMAT_MACHO ? usp_image_macho(image)->symbols.size
                                        : usp_raw_section(image, ".symtab").size;
}

bool usp_is_debug_file(const usp_image *image) {
    return usp_has_dwarf(image) ||
           (usp_symbol_table_size(image) && !usp_raw_section(image, ".text").size);
}

static bool add(usp_code_ranges *code, bool is_code, uint64_t address, uint64_t size) {
    return !is_code || usp_vector_push(code, (usp_interval){address, address + size, 0});
}

bool usp_list_code(const usp_image *image, usp_code_ranges *code) {
    bool has_memory = true;
    if (image->format == USP_FORMAT_ELF) {
        const usp_elf *elf = usp_image_elf(image);
        for (size_t i = 0; i < elf->section_count; i++) {
            usp_elf_section section = usp_elf_section_at(elf, i);
            has_memory &=
                add(code, section.flags & USP_SHF_EXECINSTR, section.address, section.size);
        }
    } else if (image->format == USP_FORMAT_MACHO) {
        const usp_macho *macho = usp_image_macho(image);
        for (size_t i = 0; i < macho->section_count; i++) {
            const usp_macho_section *section = &macho->sections[i];
            has_memory &= add(code, section->is_code, section->address, section->size);
        }
    } else {
        for (size_t i = 0; i < image->segment_count; i++) {
            const usp_segment *segment = &image->segments[i];
            has_memory &= add(code, segment->is_code, segment->address, segment->size);
        }
    }
    usp_intervals_index(code->items, code->count, sizeof *code->items);
    return has_memory;
}
