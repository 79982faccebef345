#include "formats/elf/elf.h"

#include "base/blocking.h"
#include "base/inflate.h"

extern USP_WEAK __typeof__(usp_inflate) usp_inflate; /* NOLINT(*-redundant-declaration) */

enum { SHF_COMPRESSED = 0x800 };

static size_t program_header_size(const usp_elf *elf) {
    return elf->word_size == 8 ? 56 : 32;
}

static size_t section_header_size(const usp_elf *elf) {
    return elf->word_size == 8 ? 64 : 40;
}

static size_t symbol_size(unsigned word_size) {
    return word_size == 8 ? 24 : 16;
}

bool usp_is_elf(usp_span bytes) {
    return usp_span_has_prefix(bytes, USP_LITERAL("\177ELF"));
}

usp_status usp_elf_open(usp_elf *elf, usp_span bytes, usp_error *error) {
    return usp_elf_open_stored(elf, NULL, bytes, error);
}

usp_status usp_elf_open_stored(usp_elf *elf, const usp_file *storage, usp_span stored,
                               usp_error *error) {
    enum { CLASS = 4, BYTE_ORDER_AT = 5, IDENT_SIZE = 16, HEADER_SIZE = 64, ESCAPE = 0xffff };
    *elf = (usp_elf){.bytes = stored, .storage = storage};
    usp_span bytes = usp_file_load_part(storage, stored, 0, HEADER_SIZE);
    if (!usp_is_elf(bytes))
        return usp_fail(error, USP_ERROR_FORMAT, "not an ELF file");
    usp_reader header = usp_reader_at(bytes, IDENT_SIZE);
    unsigned word = elf->word_size = bytes.size > CLASS && bytes.data[CLASS] == 2 ? 8 : 4;
    elf->type = usp_read16(&header);
    elf->machine = usp_read16(&header);
    usp_reader_skip(&header, 4);
    elf->entry = usp_read_word(&header, word);
    uint64_t segments_at = usp_read_word(&header, word);
    uint64_t sections_at = usp_read_word(&header, word);
    usp_reader_skip(&header, 8);
    uint64_t segment_count = usp_read16(&header);
    usp_reader_skip(&header, 2);
    uint64_t section_count = usp_read16(&header);
    uint64_t names_index = usp_read16(&header);
    if (header.problem)
        return usp_fail(error, USP_ERROR_FORMAT, "the file is cut inside its ELF header");
    if (bytes.data[BYTE_ORDER_AT] != 1)
        return usp_fail(error, USP_ERROR_UNSUPPORTED, "big-endian ELF is not supported");

    /* Counts that do not fit the header are kept in the first section header. */
    usp_span sections = sections_at ? usp_span_from(stored, sections_at) : (usp_span){0};
    usp_reader escapes = usp_reader_at(
        usp_file_load_part(storage, sections, 0, section_header_size(elf)), 8 + 3 * word);
    uint64_t many_sections = usp_read_word(&escapes, word);
    uint32_t far_names_index = usp_read32(&escapes), many_segments = usp_read32(&escapes);
    if (!section_count)
        section_count = many_sections;
    if (names_index == ESCAPE)
        names_index = far_names_index;
    if (segment_count == ESCAPE)
        segment_count = many_segments ? many_segments : ESCAPE;

    elf->program_headers =
        usp_file_load_part(storage, stored, segments_at, segment_count * program_header_size(elf));
    elf->segment_count =
        usp_clamp(segment_count, elf->program_headers.size / program_header_size(elf));
    elf->is_cut = elf->segment_count < segment_count;
    elf->program_headers_offset = segments_at;
    elf->program_headers_size = segment_count * program_header_size(elf);
    uint64_t held = usp_min(section_count, sections.size / section_header_size(elf));
    elf->section_headers =
        usp_file_load_part(storage, sections, 0, held * section_header_size(elf));
    elf->section_count = elf->section_headers.size / section_header_size(elf);
    elf->lacks_sections = sections_at && elf->section_count < usp_max(section_count, 1);
    if (names_index < elf->section_count)
        elf->section_names =
            usp_file_load(storage, usp_elf_section_at(elf, (size_t)names_index).stored);
    return USP_OK;
}

bool usp_elf_take_program_headers(usp_elf *elf, usp_span headers) {
    if (headers.size < elf->program_headers_size)
        return false;
    elf->program_headers = headers;
    elf->segment_count = (size_t)elf->program_headers_size / program_header_size(elf);
    elf->is_cut = false;
    return true;
}

usp_status usp_elf_arch(const usp_elf *elf, const usp_arch **arch, usp_error *error) {
    static const struct {
        uint16_t machine;
        char name[10];
    } others[] = {{8, "MIPS"},  {20, "PowerPC"}, {21, "PowerPC"},
                  {22, "s390"}, {43, "SPARC"},   {258, "LoongArch"}};
    *arch = usp_arch_in(USP_IN_ELF, elf->machine);
    if (*arch && (*arch)->word_size == elf->word_size)
        return USP_OK;
    const char *name = *arch ? (*arch)->names[0] : "unknown";
    for (size_t i = 0; i < USP_COUNT(others); i++)
        name = others[i].machine == elf->machine ? others[i].name : name;
    return usp_fail(error, USP_ERROR_UNSUPPORTED,
                    "its CPU, %d-bit %s (ELF machine %u), is not one of " USP_CPU_NAMES,
                    8 * elf->word_size, name, elf->machine);
}

usp_elf_segment usp_elf_segment_at(const usp_elf *elf, size_t index) {
    const uint8_t *header = elf->program_headers.data + index * program_header_size(elf);
    unsigned word = elf->word_size;
    const uint8_t *words = header + word;
    return (usp_elf_segment){
        .type = usp_load32(header),
        .flags = usp_load32(header + (word == 8 ? 4 : 24)),
        .offset = usp_load_word(words, word),
        .address = usp_load_word(words + word, word),
        .file_size = usp_load_word(words + (size_t)3 * word, word),
        .memory_size = usp_load_word(words + (size_t)4 * word, word),
        .alignment = usp_load_word(header + program_header_size(elf) - word, word),
    };
}

bool usp_elf_find_segment(const usp_elf *elf, uint32_t type, usp_elf_segment *segment) {
    for (size_t i = 0; i < elf->segment_count; i++) {
        *segment = usp_elf_segment_at(elf, i);
        if (segment->type == type)
            return true;
    }
    return false;
}

bool usp_elf_is_whole(const usp_elf *elf) {
    unsigned word = elf->word_size;
    bool is_whole = !elf->is_cut && !elf->lacks_sections;
    for (size_t i = 1; i < elf->section_count; i++) {
        const uint8_t *header = elf->section_headers.data + i * section_header_size(elf);
        const uint8_t *place = header + 8 + (size_t)2 * word;
        uint64_t size =
            usp_load32(header + 4) == USP_SHT_NOBITS ? 0 : usp_load_word(place + word, word);
        is_whole &= !size || usp_span_holds(elf->bytes, usp_load_word(place, word), size);
    }
    /* A separate debug file may keep the segments of its binary, without their bytes. */
    for (size_t i = 0; !elf->section_count && i < elf->segment_count; i++) {
        usp_elf_segment segment = usp_elf_segment_at(elf, i);
        is_whole &=
            !segment.file_size || usp_span_holds(elf->bytes, segment.offset, segment.file_size);
    }
    return is_whole;
}

usp_range usp_elf_extent(const usp_elf *elf) {
    usp_range extent = {0};
    bool is_first = true;
    for (size_t i = 0; i < elf->segment_count; i++) {
        usp_elf_segment segment = usp_elf_segment_at(elf, i);
        if (segment.type != USP_PT_LOAD)
            continue;
        if (is_first) /* A separate debug file keeps the offset only modulo the page size. */
            extent.start = segment.address - usp_min(segment.offset, segment.address);
        is_first = false;
        extent.end = usp_max(extent.end, segment.address + segment.memory_size);
    }
    extent.end = usp_max(extent.end, extent.start);
    return extent;
}

usp_elf_section usp_elf_section_at(const usp_elf *elf, size_t index) {
    usp_reader header = usp_reader_at(elf->section_headers, index * section_header_size(elf));
    usp_elf_section section;
    const char *name = usp_span_string(elf->section_names, usp_read32(&header));
    section.name = name ? name : "";
    section.type = usp_read32(&header);
    section.flags = usp_read_word(&header, elf->word_size);
    section.address = usp_read_word(&header, elf->word_size);
    uint64_t offset = usp_read_word(&header, elf->word_size);
    section.size = usp_read_word(&header, elf->word_size);
    section.link = usp_read32(&header);
    section.stored =
        usp_span_clip(elf->bytes, offset, section.type == USP_SHT_NOBITS ? 0 : section.size);
    return section;
}

static bool has_legacy_compression(const char *name) {
    return strncmp(name, ".zdebug_", strlen(".zdebug_")) == 0;
}

bool usp_elf_find_section(const usp_elf *elf, const char *name, usp_elf_section *section) {
    for (size_t i = 0; i < elf->section_count; i++) {
        *section = usp_elf_section_at(elf, i);
        if (strcmp(section->name, name) == 0 ||
            (has_legacy_compression(section->name) && strcmp(section->name + 2, name + 1) == 0))
            return true;
    }
    return false;
}

bool usp_elf_is_compressed(const usp_elf_section *section) {
    return (section->flags & SHF_COMPRESSED) || has_legacy_compression(section->name);
}

usp_status usp_elf_section_content(const usp_elf *elf, const usp_elf_section *section,
                                   usp_arena *arena, usp_span *content, usp_error *error) {
    enum { ZLIB = 1, ZSTD = 2 };
    usp_span bytes = usp_elf_section_bytes(elf, section);
    usp_reader header = usp_reader_at(bytes, 0);
    uint64_t size = 0, method = ZLIB;
    if (section->flags & SHF_COMPRESSED) {
        method = usp_read_word(&header, elf->word_size) & UINT32_MAX;
        size = usp_read_word(&header, elf->word_size);
        usp_reader_skip(&header, elf->word_size);
    } else if (has_legacy_compression(section->name) &&
               usp_span_has_prefix(bytes, USP_LITERAL("ZLIB"))) {
        usp_reader_skip(&header, 4);
        for (int i = 0; i < 8; i++)
            size = size << 8 | usp_read8(&header);
    } else {
        *content = bytes;
        return USP_OK;
    }
    __typeof__(usp_inflate) *volatile inflate = usp_inflate; /* It may not be linked. */
    if (!inflate)
        return usp_fail(error, USP_ERROR_UNSUPPORTED, "%s is compressed", section->name);
    usp_status status =
        header.problem || (method != ZLIB && method != ZSTD)
            ? usp_fail(error, USP_ERROR_FORMAT, "its compression header is cut or unknown")
            : inflate(arena, method == ZLIB ? USP_ZLIB : USP_ZSTD,
                      usp_span_from(bytes, header.offset), size, content, error);
    return usp_blame(error, status, section->name);
}

static void skip_padding(usp_reader *notes, uint64_t alignment) {
    uint64_t padding = usp_align_up(notes->offset, alignment == 8 ? 8 : 4) - notes->offset;
    usp_reader_skip(notes, usp_min(padding, usp_reader_left(notes)));
}

bool usp_elf_next_note(usp_reader *notes, uint64_t alignment, usp_elf_note *note) {
    if (!usp_reader_left(notes))
        return false;
    uint32_t owner_size = usp_read32(notes), data_size = usp_read32(notes);
    note->type = usp_read32(notes);
    note->owner = usp_read_span(notes, owner_size);
    skip_padding(notes, alignment);
    note->data = usp_read_span(notes, data_size);
    skip_padding(notes, alignment);
    return !notes->problem;
}

usp_span usp_elf_build_id_in(usp_span notes, uint64_t alignment) {
    enum { NT_GNU_BUILD_ID = 3 };
    usp_reader reader = usp_reader_at(notes, 0);
    for (usp_elf_note note; usp_elf_next_note(&reader, alignment, &note);)
        if (note.type == NT_GNU_BUILD_ID && usp_span_has_prefix(note.owner, USP_SPAN_OF("GNU")))
            return note.data;
    return (usp_span){0};
}

usp_elf_symbols usp_elf_section_symbols(const usp_elf *elf) {
    const usp_arch *arch = usp_arch_in(USP_IN_ELF, elf->machine);
    usp_elf_symbols symbols = {.word_size = elf->word_size,
                               .mode_bits = arch ? arch->mode_bits : 0};
    for (size_t i = 0; i < elf->section_count; i++) {
        usp_elf_section section = usp_elf_section_at(elf, i);
        if (section.type != USP_SHT_SYMTAB || section.link >= elf->section_count)
            continue;
        symbols.entries = usp_elf_section_bytes(elf, &section);
        symbols.names = usp_file_load(elf->storage, usp_elf_section_at(elf, section.link).stored);
        symbols.count = symbols.entries.size / symbol_size(elf->word_size);
        break;
    }
    return symbols;
}

usp_elf_symbol usp_elf_symbol_at(const usp_elf_symbols *symbols, size_t index) {
    unsigned word = symbols->word_size;
    const uint8_t *entry = symbols->entries.data + index * symbol_size(word);
    const uint8_t *kind = entry + (word == 8 ? 4 : 12);
    const char *name = usp_span_string(symbols->names, usp_load32(entry));
    uint8_t type = kind[0] & 15;
    uint8_t mode =
        type == USP_STT_FUNC || type == USP_STT_GNU_IFUNC ? entry[word] & symbols->mode_bits : 0;
    return (usp_elf_symbol){
        .name = name ? name : "",
        .address = usp_load_word(entry + word, word) - mode,
        .size = usp_load_word(entry + (size_t)2 * word, word),
        .type = type,
        .mode = mode,
        .binding = kind[0] >> 4,
        .section = usp_load16(kind + 2),
    };
}
