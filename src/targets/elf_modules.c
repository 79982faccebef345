#include "targets/elf_modules.h"

#include "base/sorted.h"
#include "base/text.h"
#include "formats/elf/fingerprint.h"
#include "targets/jit/jit.h"

enum { PAGE = 4096 };

typedef struct {
    usp_target *target;
    usp_file_mapping *mappings;
    size_t count;
} layout;

static const usp_file_mapping *mapping_at(const layout *all, uint64_t address) {
    size_t count = usp_count_up_to(all->mappings, all->count, sizeof *all->mappings, address);
    return count && address < all->mappings[count - 1].end ? &all->mappings[count - 1] : NULL;
}

/* Programs map ELF files as data too. A loaded one has its code where its headers say. */
static bool is_loaded(const layout *all, const usp_elf *elf, uint64_t bias) {
    for (size_t i = 0; i < elf->segment_count; i++) {
        usp_elf_segment segment = usp_elf_segment_at(elf, i);
        if (segment.type != USP_PT_LOAD || !(segment.flags & USP_PF_X))
            continue;
        const usp_file_mapping *code = mapping_at(all, segment.address + bias);
        return code && code->protection != USP_PROTECTION_NOT_EXECUTABLE;
    }
    return false;
}

static void read_build_id(usp_space *space, const usp_elf *elf, uint64_t bias, usp_text *id) {
    for (size_t i = 0; i < elf->segment_count && !id->length; i++) {
        usp_elf_segment segment = usp_elf_segment_at(elf, i);
        if (segment.type != USP_PT_NOTE)
            continue;
        uint8_t notes[PAGE];
        size_t size = usp_space_read(space, segment.address + bias, notes,
                                     usp_clamp(segment.file_size, sizeof notes));
        usp_text_add_hex(id, usp_elf_build_id_in((usp_span){notes, size}, segment.alignment),
                         false);
    }
}

/* patchelf and BOLT move the program headers far into the file, and so into a later mapping. */
static bool read_program_headers(const layout *all, size_t index, usp_elf *elf, uint8_t *headers,
                                 size_t capacity) {
    enum { MOST_MAPPINGS = 64 };
    const usp_file_mapping *first = &all->mappings[index];
    for (size_t i = index; elf->is_cut && i < usp_min(all->count, index + MOST_MAPPINGS); i++) {
        const usp_file_mapping *mapping = &all->mappings[i];
        uint64_t inside = first->offset + elf->program_headers_offset - mapping->offset;
        if (inside >= mapping->end - mapping->start || strcmp(mapping->path, first->path) != 0)
            continue;
        size_t size = usp_space_read(all->target->space, mapping->start + inside, headers,
                                     usp_clamp(elf->program_headers_size, capacity));
        usp_elf_take_program_headers(elf, (usp_span){headers, size});
    }
    return !elf->is_cut;
}

static bool is_hole_after_code(const usp_elf *elf, usp_range linked) {
    for (size_t i = 0; i < elf->segment_count; i++) {
        usp_elf_segment segment = usp_elf_segment_at(elf, i);
        if (segment.type == USP_PT_LOAD && segment.address + segment.memory_size > linked.start &&
            (segment.address < linked.end || (segment.flags & USP_PF_X)))
            return false;
    }
    return true;
}

/* Where other code begins between its segments, as arm64's vDSO does in the loader; or `end`. */
static uint64_t end_before_other_code(const layout *all, const usp_elf *elf, uint64_t base,
                                      uint64_t end) {
    enum { MOST_MAPPINGS = 64 };
    uint64_t bias = base - usp_elf_extent(elf).start;
    const usp_file_mapping *first = mapping_at(all, base);
    if (!first)
        return end;
    const usp_file_mapping *last =
        first + usp_min(MOST_MAPPINGS, (size_t)(all->mappings + all->count - first));
    for (const usp_file_mapping *next = first + 1; next < last && next->start < end; next++)
        if (next->is_readable && strcmp(next->path, first->path) != 0 &&
            (next->protection == USP_PROTECTION_EXECUTABLE || next->path[0] == '/') &&
            is_hole_after_code(elf, (usp_range){next->start - bias, next->end - bias}))
            return next->start;
    return end;
}

/* The headers say how far a module reaches, whatever has since been mapped over parts of it. */
static bool describe_from_header(const layout *all, const usp_elf *elf, usp_module_info *info,
                                 usp_text *id) {
    usp_range extent = usp_elf_extent(elf);
    uint64_t bias = info->base - extent.start;
    if (elf->type == USP_ET_CORE || !is_loaded(all, elf, bias))
        return false;
    info->length = extent.end - extent.start;
    read_build_id(all->target->space, elf, bias, id);
    if (!id->length)
        info->fingerprint[USP_FINGERPRINT_HEADERS] = usp_fingerprint_headers(elf);
    if (info->base + info->length <= info->base)
        return false;
    info->length =
        end_before_other_code(all, elf, info->base, info->base + info->length) - info->base;
    return true;
}

/* With the headers not in the dump, a module is the mappings of one file that include code. */
static bool describe_from_mappings(const layout *all, size_t index, usp_module_info *info) {
    const usp_file_mapping *first = &all->mappings[index];
    bool has_code = false;
    if ((first->path[0] != '/' && first->path[0] != '.') || first->offset)
        return false;
    for (const usp_file_mapping *next = first; next < all->mappings + all->count; next++) {
        bool is_anonymous_code = !next->path[0] && next->protection == USP_PROTECTION_EXECUTABLE;
        if (strcmp(next->path, first->path) != 0 && !is_anonymous_code)
            break;
        has_code |= next->protection != USP_PROTECTION_NOT_EXECUTABLE;
        info->length = next->end - first->start;
    }
    return has_code;
}

/* The header itself may have been moved to anonymous pages, as for huge-page text. */
static usp_file_mapping *first_named(const layout *all, size_t index, uint64_t end) {
    for (size_t i = index; i < all->count && all->mappings[i].start < end; i++)
        if (all->mappings[i].path[0] && !strstr(all->mappings[i].path, "/anon_hugepage"))
            return &all->mappings[i];
    return &all->mappings[index];
}

static bool add_module(const layout *all, size_t index, usp_module_info *info) {
    static const char deleted[] = " (deleted)";
    usp_file_mapping *named = first_named(all, index, info->base + info->length);
    size_t length = strlen(named->path), suffix = sizeof deleted - 1;
    if (length > suffix && strcmp(named->path + length - suffix, deleted) == 0)
        length -= suffix;
    info->path = usp_arena_text(&all->target->arena, named->path, length);
    info->name = length ? NULL : "[anonymous]";
    info->file_offset = named == &all->mappings[index] ? named->offset : 0;
    named->module = info->path ? usp_target_add_module(all->target, info) : NULL;
    return named->module != NULL;
}

bool usp_target_add_elf_modules(usp_target *target, usp_file_mapping *mappings, size_t count) {
    layout all = {target, mappings, count};
    uint64_t covered = 0;
    for (size_t i = 0; i < count; i++) {
        const usp_file_mapping *mapping = &mappings[i];
        /* patchelf gives a program that cannot move a writable page for its header. */
        bool may_be_module = !mapping->is_writable ||
                             mapping->protection == USP_PROTECTION_EXECUTABLE ||
                             (mapping->path[0] == '/' && !mapping->offset);
        /* Reading a device's memory can have effects. */
        bool is_device = strstr(mapping->path, "/dev/") == mapping->path &&
                         strstr(mapping->path, "/dev/shm/") != mapping->path;
        if (mapping->start < covered || !mapping->is_readable || !may_be_module || is_device)
            continue;
        uint8_t header[PAGE], moved[PAGE];
        size_t size = usp_space_read(target->space, mapping->start, header, sizeof header);
        char code_id[USP_ID_CAPACITY];
        usp_text id = usp_text_in(code_id, sizeof code_id);
        usp_module_info info = {
            .format = USP_FORMAT_ELF, .base = mapping->start, .code_id = code_id};
        usp_elf elf;
        if (size && usp_elf_open(&elf, (usp_span){header, size}, NULL) != USP_OK)
            continue;
        bool is_module = size && read_program_headers(&all, i, &elf, moved, sizeof moved)
                             ? describe_from_header(&all, &elf, &info, &id)
                             : describe_from_mappings(&all, i, &info);
        if (is_module && !add_module(&all, i, &info))
            return false;
        covered = is_module ? info.base + info.length : covered;
    }
    for (size_t i = 0; i < count; i++)
        if (mappings[i].module && !usp_space_add_art_code(target->space, mappings[i].module))
            return false;
    return true;
}
