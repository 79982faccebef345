#include "formats/pe/pe.h"

#include "base/text.h"
#include "formats/dwarf/cfi.h"
#include "formats/pe/arm64ec.h"
#include "formats/pe/function_table.h"
#include "formats/postfix/postfix.h"

enum {
    SIGNATURE_OFFSET_AT = 0x3c,
    HEADERS_LIMIT = 0x10000,
    SECTION_HEADER_SIZE = 40,
    COFF_SYMBOL_SIZE = 18,
    DEBUG_ENTRY_SIZE = 28,
    MAGIC_PE32 = 0x10b,
    MAGIC_PE32_PLUS = 0x20b,
    SECTION_HOLDS_CODE = 0x20,
    SECTION_DISCARDABLE = 0x02000000,
    SECTION_EXECUTABLE = 0x20000000,
    DEBUG_CODEVIEW = 2,
    DEBUG_FPO = 3
};

bool usp_is_pe(usp_span start) {
    return usp_span_starts_with(start, "MZ", 2);
}

enum { MACHINE_HYBRID_X86 = 0x3a64 };

const char *usp_pe_machine_name(uint16_t machine) {
    switch (machine) {
    case 0x01c0:
    case 0x01c4:
        return "32-bit ARM";
    case 0x0200:
        return "Itanium";
    case MACHINE_HYBRID_X86:
        return "CHPE, a hybrid of x86 and arm64";
    case 0x5064:
        return "RISC-V";
    case 0x6264:
        return "LoongArch";
    default:
        return "an unknown CPU";
    }
}

static usp_cpu cpu_of(uint16_t machine) {
    return usp_cpu_of(usp_arch_in(USP_IN_PE, machine));
}

static usp_status refuse(uint16_t machine, usp_error *error) {
    return usp_fail(error, USP_ERROR_UNSUPPORTED,
                    "a PE image for %s (machine 0x%x); " USP_CPU_NAMES " are supported",
                    usp_pe_machine_name(machine), machine);
}

/* Only the pointer to its metadata tells that an image has code for a second CPU. Else this is 0.
 */
static uint64_t hybrid_metadata(const usp_image *image) {
    unsigned word_size = image->arch->word_size;
    uint32_t rva = usp_image_pe(image)->directories[USP_PE_LOAD_CONFIG].rva;
    if (!rva)
        return 0;
    uint64_t pointer_at = word_size == 8 ? 200 : 124;
    usp_reader config = usp_reader_at(usp_pe_bytes(image, rva, pointer_at + word_size), 0);
    uint32_t size = usp_read32(&config);
    usp_reader_seek(&config, pointer_at);
    uint64_t pointer = usp_read_word(&config, word_size);
    return config.offset <= size ? pointer : 0;
}

static void read_optional_header(usp_reader *header, usp_pe *pe, usp_image *image) {
    unsigned word_size = image->arch->word_size;
    if (usp_read16(header) != (word_size == 8 ? MAGIC_PE32_PLUS : MAGIC_PE32))
        usp_reader_fail(header, "its word size is not that of its CPU");
    usp_reader_seek(header, 16);
    pe->entry = usp_read32(header);
    usp_reader_seek(header, 32 - word_size);
    image->base = usp_read_word(header, word_size);
    usp_reader_seek(header, 56);
    image->size = usp_read32(header);
    if (image->base > UINT64_MAX - 2 * (uint64_t)UINT32_MAX)
        usp_reader_fail(header, "its base address is too high");
    usp_reader_seek(header, 76 + 4 * word_size);
    size_t count = usp_clamp(usp_read32(header), USP_PE_DIRECTORY_COUNT);
    for (size_t i = 0; i < count && usp_reader_left(header) >= 8; i++) {
        pe->directories[i].rva = usp_read32(header);
        pe->directories[i].size = usp_read32(header);
    }
}

/* Bytes that the headers place in the file, which is cut if it lacks some. */
static usp_span stored_bytes(usp_image *image, uint64_t offset, uint64_t size) {
    image->is_cut |= image->file.size && size && !usp_span_holds(image->file, offset, size);
    return usp_span_clip(image->file, offset, size);
}

static void find_coff_symbols(usp_pe *pe, usp_image *image, uint32_t offset, uint32_t count) {
    uint64_t size = (uint64_t)count * COFF_SYMBOL_SIZE;
    if (!offset)
        return;
    usp_span length = stored_bytes(image, offset + size, 4);
    if (usp_file_load(image->storage, length).size < 4)
        return;
    pe->coff_symbols = stored_bytes(image, offset, size);
    pe->coff_strings = stored_bytes(image, offset + size, usp_load32(length.data));
}

/* "/4" is an offset into the COFF string table. */
static const char *section_name(const usp_image *image, usp_arena *arena, const uint8_t *field) {
    uint32_t offset = 0;
    for (size_t i = 1; field[0] == '/' && i < 8 && field[i] >= '0' && field[i] <= '9'; i++)
        offset = offset * 10 + (uint32_t)(field[i] - '0');
    const char *name =
        offset ? usp_file_string(image->storage, usp_image_pe(image)->coff_strings, offset) : NULL;
    return name ? name : usp_arena_text(arena, field, 8);
}

static void read_section(const usp_image_source *source, usp_image *image, const uint8_t *header,
                         usp_pe_section *section) {
    uint32_t stored = usp_load32(header + 16), flags = usp_load32(header + 36);
    section->rva = usp_load32(header + 12);
    section->size = usp_load32(header + 8) ? usp_load32(header + 8) : stored;
    section->is_code = flags & (SECTION_EXECUTABLE | SECTION_HOLDS_CODE);
    if (!source->mapped) {
        section->stored =
            stored_bytes(image, usp_load32(header + 20), usp_min(stored, section->size));
        return;
    }
    /* Mapped bytes may have to be copied, so leave out what no walk reads. A packer's code has no
     * stored size, and a driver's INIT code is discardable. */
    bool is_unused = (flags & SECTION_DISCARDABLE) || strcmp(section->name, ".rsrc") == 0;
    uint64_t size = section->is_code ? section->size
                    : is_unused      ? 0
                                     : usp_min(stored, section->size);
    if (size && section->rva < image->size)
        section->stored = source->mapped(source->context, section->rva,
                                         usp_min(size, image->size - section->rva));
}

static bool read_sections(const usp_image_source *source, usp_arena *arena, usp_span headers,
                          usp_pe *pe, usp_image *image) {
    size_t count = headers.size / SECTION_HEADER_SIZE;
    pe->sections = usp_arena_alloc(arena, count, sizeof *pe->sections);
    image->segments = usp_arena_alloc(arena, count, sizeof *image->segments);
    if (!pe->sections || !image->segments)
        return false;
    uint64_t end = 0;
    for (size_t i = 0; i < count; i++) {
        const uint8_t *header = headers.data + i * SECTION_HEADER_SIZE;
        usp_pe_section *section = &pe->sections[pe->section_count++];
        section->name = section_name(image, arena, header);
        if (!section->name)
            return false;
        /* The loader insists on this order, and it bounds how much memory can be copied. */
        if (usp_load32(header + 12) < end)
            continue;
        read_section(source, image, header, section);
        end = (uint64_t)section->rva + section->size;
        if (section->size)
            image->segments[image->segment_count++] = (usp_segment){
                image->base + section->rva, section->size, section->stored, section->is_code};
    }
    usp_image_settle_segments(image);
    return true;
}

usp_span usp_pe_directory_bytes(const usp_image *image, usp_pe_directory_kind kind) {
    usp_pe_directory directory = usp_image_pe(image)->directories[kind];
    return usp_pe_bytes(image, directory.rva, directory.size);
}

const usp_pe_section *usp_pe_section_named(const usp_pe *pe, const char *name) {
    for (size_t i = 0; i < pe->section_count; i++)
        if (strcmp(pe->sections[i].name, name) == 0)
            return &pe->sections[i];
    return NULL;
}

void usp_pe_code_id(uint32_t timestamp, uint32_t image_size, char code_id[USP_ID_CAPACITY]) {
    usp_text text = usp_text_in(code_id, USP_ID_CAPACITY);
    usp_text_add(&text, "%08X%x", timestamp, image_size);
}

void usp_pe_debug_id(const uint8_t guid[16], uint32_t age, char debug_id[USP_DEBUG_ID_CAPACITY]) {
    const uint8_t swapped[] = {guid[3], guid[2], guid[1], guid[0],
                               guid[5], guid[4], guid[7], guid[6]};
    usp_text text = usp_text_in(debug_id, USP_DEBUG_ID_CAPACITY);
    usp_text_add_hex(&text, (usp_span){swapped, 8}, true);
    usp_text_add_hex(&text, (usp_span){guid + 8, 8}, true);
    usp_text_add(&text, "%X", age);
}

const char *usp_pe_read_codeview(usp_span record, char debug_id[USP_DEBUG_ID_CAPACITY]) {
    size_t name_offset;
    if (record.size >= 24 && usp_span_starts_with(record, "RSDS", 4)) {
        usp_pe_debug_id(record.data + 4, usp_load32(record.data + 20), debug_id);
        name_offset = 24;
    } else if (record.size >= 16 && usp_span_starts_with(record, "NB10", 4)) {
        usp_text text = usp_text_in(debug_id, USP_DEBUG_ID_CAPACITY);
        usp_text_add(&text, "%08X%X", usp_load32(record.data + 8), usp_load32(record.data + 12));
        name_offset = 16;
    } else {
        return NULL;
    }
    const char *path = usp_span_string(record, name_offset);
    return path ? path : "";
}

static void read_debug_directory(usp_pe *pe, usp_image *image) {
    usp_span entries = usp_pe_directory_bytes(image, USP_PE_DEBUG);
    for (size_t at = 0; entries.size - at >= DEBUG_ENTRY_SIZE; at += DEBUG_ENTRY_SIZE) {
        const uint8_t *entry = entries.data + at;
        uint32_t type = usp_load32(entry + 12), size = usp_load32(entry + 16);
        if (type != DEBUG_CODEVIEW && type != DEBUG_FPO)
            continue;
        usp_span data = usp_pe_bytes(image, usp_load32(entry + 20), size);
        /* Old linkers put the data after the last section, where it is not mapped. */
        if (!data.size)
            data = usp_file_load_part(image->storage, image->file, usp_load32(entry + 24), size);
        if (type == DEBUG_CODEVIEW && !pe->pdb_path)
            pe->pdb_path = usp_pe_read_codeview(data, image->debug_id);
        else if (type == DEBUG_FPO)
            pe->fpo = data;
    }
    if (pe->pdb_path && *pe->pdb_path)
        image->debug_file = usp_path_name(pe->pdb_path);
}

static bool add_pdata(usp_image *image, usp_arena *arena) {
    usp_pe_directory directory = usp_image_pe(image)->directories[USP_PE_EXCEPTIONS];
    if (!directory.rva || !directory.size || !usp_function_entry_size(image->arch->cpu))
        return true;
    usp_function_table table = {usp_pe_directory_bytes(image, USP_PE_EXCEPTIONS), image->base,
                                false};
    table.is_cut = table.entries.size < directory.size;
    if (table.is_cut)
        image->problem = "part of its .pdata cannot be read";
    return usp_function_table_add(image, arena, &table);
}

static bool add_dwarf(usp_image *image, usp_arena *arena, const char *name, bool is_debug_frame) {
    const usp_pe_section *section = usp_pe_section_named(usp_image_pe(image), name);
    if (!section || !section->stored.size)
        return true;
    return usp_cfi_add_table(
        image, arena,
        &(usp_cfi_section){.arch = image->arch,
                           .bytes = usp_file_load(image->storage, section->stored),
                           .address = image->base + section->rva,
                           .is_debug_frame = is_debug_frame});
}

static bool add_tables(usp_image *image, usp_arena *arena) {
    const usp_pe *pe = usp_image_pe(image);
    /* Without the string table a long name is cut, or is known only by its offset. */
    const char *eh_frame = usp_pe_section_named(pe, ".eh_fram") ? ".eh_fram" : ".eh_frame";
    bool has_fpo = pe->fpo.size && image->arch->cpu == USP_CPU_X86;
    return add_pdata(image, arena) && add_dwarf(image, arena, eh_frame, false) &&
           add_dwarf(image, arena, ".debug_frame", true) &&
           (!has_fpo || usp_fpo_add_table(image, arena, pe->fpo));
}

/* A mapped image has no string table, so MinGW's ".eh_frame" may show only as an offset into it.
 * Its other sections with long names are debug information, which is discardable. */
static bool is_mapped_eh_frame(const uint8_t *header) {
    uint32_t unlike = SECTION_DISCARDABLE | SECTION_EXECUTABLE | SECTION_HOLDS_CODE;
    return memcmp(header, ".eh_fram", 8) == 0 ||
           (header[0] == '/' && !(usp_load32(header + 36) & unlike));
}

/* For a walk that reads a loaded image where it lies, with room for little but its table. Sections
 * of one kind share a segment. The id is left out, as builds of one second and size share theirs.
 */
static bool read_in_place(const usp_image_source *source, usp_arena *arena, usp_span headers,
                          usp_image *image) {
    enum { MOST_SEGMENTS = 4 };
    usp_cfi_section eh_frame = {.arch = image->arch};
    usp_segment *last = NULL;
    if (!(image->segments = usp_arena_alloc(arena, MOST_SEGMENTS, sizeof *image->segments)))
        return false;
    for (size_t at = 0; at < headers.size; at += SECTION_HEADER_SIZE) {
        const uint8_t *header = headers.data + at;
        uint32_t rva = usp_load32(header + 12), size = usp_load32(header + 8);
        size = size ? size : usp_load32(header + 16);
        bool is_code = usp_load32(header + 36) & (SECTION_EXECUTABLE | SECTION_HOLDS_CODE);
        if (!last || (last->is_code != is_code && image->segment_count < MOST_SEGMENTS))
            *(last = &image->segments[image->segment_count++]) =
                (usp_segment){.address = image->base + rva};
        last->is_code |= is_code;
        last->size = image->base + rva + size - last->address;
        last->stored = usp_source_bytes(source, last->address - image->base, last->size);
        if (!eh_frame.bytes.size && is_mapped_eh_frame(header)) {
            eh_frame.bytes = usp_source_bytes(source, rva, size);
            eh_frame.address = image->base + rva;
        }
    }
    if (image->arch->cpu != USP_CPU_X86)
        return add_pdata(image, arena);
    return !eh_frame.bytes.size || usp_cfi_add_table(image, arena, &eh_frame);
}

/* From the start to the end of the section headers, or beyond. */
static usp_span read_headers(const usp_image_source *source) {
    enum { SECTION_COUNT_AT = 6, OPTIONAL_SIZE_AT = 20, FILE_HEADER_SIZE = 24 };
    if (source->mapped)
        return usp_source_bytes(source, 0, HEADERS_LIMIT);
    usp_reader stub = {.span = usp_source_bytes(source, SIGNATURE_OFFSET_AT, 4)};
    uint64_t start = usp_read32(&stub), end = start + FILE_HEADER_SIZE;
    usp_span header = usp_source_bytes(source, start, FILE_HEADER_SIZE);
    if (header.size == FILE_HEADER_SIZE)
        end += usp_load16(header.data + OPTIONAL_SIZE_AT) +
               (uint64_t)usp_load16(header.data + SECTION_COUNT_AT) * SECTION_HEADER_SIZE;
    return usp_source_bytes(source, 0, usp_max(end, SIGNATURE_OFFSET_AT + 4));
}

usp_status usp_pe_read_image(const usp_image_source *source, usp_arena *arena, usp_image *image,
                             usp_error *error) {
    usp_reader reader = usp_reader_at(read_headers(source), SIGNATURE_OFFSET_AT);
    usp_reader_seek(&reader, usp_read32(&reader));
    if (!usp_span_starts_with(usp_read_span(&reader, 4), "PE\0", 4))
        return usp_fail(error, USP_ERROR_FORMAT, "begins like a PE image, but has no PE header");
    usp_pe *pe = usp_arena_alloc(arena, 1, sizeof *pe);
    if (!pe)
        return usp_fail_no_memory(error);
    /* `entry` stays 0: no thread starts at a program's entry point, which the system calls. */
    *image = (usp_image){.format = USP_FORMAT_PE,
                         .file = source->file,
                         .storage = source->storage,
                         .each_function = usp_pe_each_function,
                         .import_at = usp_pe_import_at,
                         .details = pe};

    uint16_t machine = usp_read16(&reader);
    uint16_t section_count = usp_read16(&reader);
    pe->timestamp = usp_read32(&reader);
    uint32_t symbol_offset = usp_read32(&reader);
    find_coff_symbols(pe, image, symbol_offset, usp_read32(&reader));
    uint16_t optional_size = usp_read16(&reader);
    usp_reader_skip(&reader, 2);
    usp_reader optional = usp_reader_at(usp_read_span(&reader, optional_size), 0);
    usp_span sections = usp_read_span(&reader, (uint64_t)section_count * SECTION_HEADER_SIZE);
    if (reader.problem)
        return usp_fail(error, USP_ERROR_FORMAT, "the PE headers are cut");
    image->arch = usp_arch_for(cpu_of(machine));
    if (!image->arch)
        return refuse(machine, error);
    read_optional_header(&optional, pe, image);
    if (optional.problem)
        return usp_fail(error, USP_ERROR_FORMAT, "the PE optional header is damaged: %s",
                        optional.problem);

    if (arena->is_fixed)
        return read_in_place(source, arena, sections, image) ? USP_OK : usp_fail_no_memory(error);
    usp_pe_code_id(pe->timestamp, (uint32_t)image->size, image->code_id);
    if (!read_sections(source, arena, sections, pe, image))
        return usp_fail_no_memory(error);
    uint64_t metadata = hybrid_metadata(image);
    if (metadata && image->arch->cpu == USP_CPU_X86)
        return refuse(MACHINE_HYBRID_X86, error);
    read_debug_directory(pe, image);
    /* ARM64X has an arm64 header, which the loader changes for an x86-64 process. */
    if (metadata && (image->arch->cpu == USP_CPU_X86_64 || source->cpu == USP_CPU_X86_64))
        return usp_arm64ec_add_tables(image, pe, arena, metadata, error);
    return add_tables(image, arena) ? USP_OK : usp_fail_no_memory(error);
}
