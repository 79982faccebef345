#include "formats/elf/elf_image.h"

#include "base/blocking.h"
#include "base/inflate.h"
#include "base/text.h"
#include "formats/dwarf/cfi.h"
#include "formats/ehabi/ehabi.h"
#include "formats/sframe/sframe.h"

/* NOLINTNEXTLINE(*-redundant-declaration) */
extern USP_WEAK __typeof__(usp_inflate_xz) usp_inflate_xz;

const usp_elf *usp_image_elf(const usp_image *image) {
    return &((const usp_elf_details *)image->details)->elf;
}

static bool read_segments(const usp_image_source *source, const usp_elf *elf, usp_arena *arena,
                          usp_image *image) {
    size_t count = 0;
    for (size_t i = 0; i < elf->segment_count; i++)
        count += usp_elf_segment_at(elf, i).type == USP_PT_LOAD;
    image->segments = usp_arena_alloc(arena, count, sizeof *image->segments);
    if (!image->segments)
        return false;
    for (size_t i = 0; i < elf->segment_count; i++) {
        usp_elf_segment header = usp_elf_segment_at(elf, i);
        if (header.type != USP_PT_LOAD || header.address + header.memory_size <= header.address)
            continue;
        uint64_t stored = usp_min(header.file_size, header.memory_size);
        usp_segment *segment = &image->segments[image->segment_count++];
        segment->address = header.address;
        segment->size = header.memory_size;
        segment->is_code = header.flags & USP_PF_X;
        if (!source->mapped)
            segment->stored = usp_span_clip(source->file, header.offset, stored);
        else if (header.flags & USP_PF_R)
            segment->stored.size = usp_clamp(stored, SIZE_MAX);
        if (!source->mapped && segment->stored.size < stored)
            image->problem = "the file is cut short";
    }
    usp_image_settle_segments(image);
    /* Memory may have to be copied, so it is read only once no two segments claim it. */
    for (size_t i = 0; source->mapped && i < image->segment_count; i++) {
        usp_segment *segment = &image->segments[i];
        if (segment->stored.size)
            segment->stored = source->mapped(source->context, segment->address - image->base,
                                             segment->stored.size);
    }
    return true;
}

/* gold, and most linkers for arm64, put read-only data in the code segment. */
static usp_range find_text(const usp_elf *elf) {
    enum { ALLOCATED_CODE = USP_SHF_ALLOC | USP_SHF_EXECINSTR };
    usp_range text = {UINT64_MAX, 0};
    for (size_t i = 0; i < elf->section_count; i++) {
        usp_elf_section section = usp_elf_section_at(elf, i);
        if ((section.flags & ALLOCATED_CODE) == ALLOCATED_CODE)
            text = (usp_range){usp_min(text.start, section.address),
                               usp_max(text.end, section.address + section.size)};
    }
    return text;
}

/* Headers can list the same notes any number of times, so there is a budget for all. */
static usp_span build_id_in(const usp_image *image, usp_span stored, uint64_t alignment,
                            size_t *budget) {
    usp_span notes = usp_file_load_part(image->storage, stored, 0, *budget);
    *budget -= notes.size;
    return usp_elf_build_id_in(notes, alignment);
}

static usp_span find_build_id(const usp_elf *elf, const usp_image *image) {
    size_t budget = (size_t)64 << 20;
    usp_span id = {0};
    for (size_t i = 0; i < elf->segment_count && !id.size; i++) {
        usp_elf_segment notes = usp_elf_segment_at(elf, i);
        if (notes.type == USP_PT_NOTE)
            id = build_id_in(
                image, usp_span_clip(usp_image_stored(image, notes.address), 0, notes.file_size),
                notes.alignment, &budget);
    }
    for (size_t i = 0; i < elf->section_count && !id.size; i++) {
        usp_elf_section notes = usp_elf_section_at(elf, i);
        if (notes.type == USP_SHT_NOTE)
            id = build_id_in(image, notes.stored, 4, &budget);
    }
    return id;
}

/* gcc -static leaves the .eh_frame_hdr out. A large library without one is just data, as ICU's is,
 * and reading through it in memory would hold up a process's start. */
static bool is_worth_searching(const usp_elf *elf, const usp_image *image) {
    enum { LARGE = 1 << 20 };
    usp_elf_segment dynamic;
    return image->file.size || image->size < LARGE ||
           !usp_elf_find_segment(elf, USP_PT_DYNAMIC, &dynamic);
}

static bool add_eh_frame(const usp_elf *elf, bool is_lazy, usp_arena *arena, usp_image *image) {
    enum { TERMINATOR = 4 };
    usp_cfi_section cfi = {.arch = image->arch};
    usp_elf_section section;
    if (usp_elf_find_section(elf, ".text", &section))
        cfi.text_base = section.address;
    if (usp_elf_find_section(elf, ".got.plt", &section) ||
        usp_elf_find_section(elf, ".got", &section))
        cfi.data_base = section.address;
    if (usp_elf_find_section(elf, ".eh_frame", &section) && section.size > TERMINATOR) {
        cfi.bytes = usp_elf_section_bytes(elf, &section);
        cfi.address = section.address;
    }
    usp_elf_segment header;
    if (usp_elf_find_segment(elf, USP_PT_GNU_EH_FRAME, &header)) {
        if (usp_image_stored(image, header.address).size)
            return is_lazy ? usp_cfi_add_lazy_table(image, arena, &cfi, header.address)
                           : usp_cfi_add_table_with_header(image, arena, &cfi, header.address);
        if (!image->file.size)
            image->problem = "its unwind tables are not in the memory at hand";
    } else if (!elf->section_count && is_worth_searching(elf, image)) {
        usp_cfi_search_image(image, &cfi);
    }
    return !cfi.bytes.size || usp_cfi_add_table(image, arena, &cfi);
}

/* Out of line, so that its buffer for messages costs a signal handler no stack. */
static USP_NOINLINE bool add_debug_frame(const usp_elf *elf, usp_arena *arena, usp_image *image) {
    usp_elf_section section;
    if (!usp_elf_find_section(elf, ".debug_frame", &section) || !section.stored.size)
        return true;
    usp_cfi_section cfi = {.arch = image->arch, .is_debug_frame = true};
    usp_error error;
    usp_status status = usp_elf_section_content(elf, &section, arena, &cfi.bytes, &error);
    if (status == USP_OK)
        return usp_cfi_add_table(image, arena, &cfi);
    image->problem = usp_arena_string(arena, error.message);
    return status != USP_ERROR_NO_MEMORY;
}

/* Android keeps the .debug_frame in its MiniDebugInfo. Other systems keep only names there, which
 * are not worth inflating for a file that has tables. */
static USP_NOINLINE bool add_embedded_debug_frame(const usp_elf *elf, usp_arena *arena,
                                                  usp_image *image) {
    usp_elf_section section;
    usp_elf inner;
    __typeof__(usp_inflate_xz) *volatile inflate = usp_inflate_xz; /* It may not be linked. */
    if (!inflate ||
        (image->table_count && !usp_elf_find_section(elf, ".note.android.ident", &section)) ||
        !usp_elf_find_section(elf, ".gnu_debugdata", &section))
        return true;
    usp_span bytes = inflate(usp_elf_section_bytes(elf, &section), arena);
    return usp_elf_open(&inner, bytes, NULL) != USP_OK || add_debug_frame(&inner, arena, image);
}

/* The addresses of a table that has a segment, or a section if the linker did not know it. */
static usp_range find_table(const usp_elf *elf, uint32_t type, const char *name) {
    usp_elf_segment segment;
    usp_elf_section section;
    if (usp_elf_find_segment(elf, type, &segment))
        return (usp_range){segment.address, segment.address + segment.file_size};
    if (usp_elf_find_section(elf, name, &section) && (section.flags & USP_SHF_ALLOC))
        return (usp_range){section.address, section.address + section.stored.size};
    return (usp_range){0};
}

/* Those that tell most go first: SFrame lacks most registers, and EHABI prologues and epilogues. */
static bool add_tables(const usp_elf *elf, bool is_lazy, usp_arena *arena, usp_image *image) {
    enum { PT_GNU_SFRAME = 0x6474e554, PT_ARM_EXIDX = 0x70000001 };
    return add_eh_frame(elf, is_lazy, arena, image) &&
           (!elf->section_count ||
            (add_debug_frame(elf, arena, image) && add_embedded_debug_frame(elf, arena, image))) &&
           usp_sframe_add_table(image, arena, find_table(elf, PT_GNU_SFRAME, ".sframe")) &&
           usp_ehabi_add_table(image, arena, find_table(elf, PT_ARM_EXIDX, ".ARM.exidx"));
}

usp_status usp_elf_read_image(const usp_image_source *source, usp_arena *arena, usp_image *image,
                              usp_error *error) {
    usp_elf_details *details = usp_arena_alloc(arena, 1, sizeof *details);
    if (!details)
        return usp_fail_no_memory(error);
    usp_elf *elf = &details->elf;
    usp_status status = source->mapped
                            ? usp_elf_open_mapped(elf, source, error)
                            : usp_elf_open_stored(elf, source->storage, source->file, error);
    if (status == USP_OK)
        status = usp_elf_arch(elf, &image->arch, error);
    if (status != USP_OK)
        return status;
    if (elf->type == USP_ET_CORE)
        return usp_fail(error, USP_ERROR_FORMAT, "it is a core dump, not a binary");
    if (elf->is_cut)
        return usp_fail(error, USP_ERROR_FORMAT, "it is cut inside its program headers");

    usp_range extent = usp_elf_extent(elf);
    image->format = USP_FORMAT_ELF;
    image->file = source->file;
    image->storage = source->storage;
    image->base = extent.start;
    image->size = extent.end - extent.start;
    image->entry = elf->entry & ~(uint64_t)image->arch->mode_bits;
    image->is_cut = !source->mapped && !usp_elf_is_whole(elf);
    image->text = find_text(elf);
    image->details = details;
    image->each_function = usp_elf_each_function;
    image->import_at = usp_elf_import_at;
    image->imports_own = usp_elf_imports_own;
    details->load_bias = source->mapped ? source->mapped_at - image->base : 0;
    if (!read_segments(source, elf, arena, image))
        return usp_fail_no_memory(error);

    usp_span build_id = find_build_id(elf, image);
    usp_text code_id = usp_text_in(image->code_id, sizeof image->code_id);
    usp_text_add_hex(&code_id, build_id, false);
    usp_debug_id_from_build_id(build_id, image->debug_id);
    if (!add_tables(elf, source->is_lazy, arena, image))
        return usp_fail_no_memory(error);
    return USP_OK;
}
