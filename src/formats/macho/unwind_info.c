/* __unwind_info: two levels of index from an address to a compact encoding. */
#include "formats/macho/macho.h"

#include "base/sorted.h"
#include "formats/dwarf/cfi.h"
#include "formats/macho/compact.h"

enum { INDEX_ENTRY_SIZE = 12, REGULAR_PAGE = 2, COMPRESSED_PAGE = 3 };

typedef struct {
    usp_span bytes, common_encodings, index;
    usp_cfi_section eh_frame;
    uint64_t *starts; /* The linker merges neighbours that have one encoding; these part them. */
    size_t start_count;
} unwind_info;

typedef struct {
    usp_range code;
    uint32_t encoding;
} entry;

/* How many of the items begin with a key, under `mask`, of at most `key`. */
static size_t rank_of(usp_span items, size_t item_size, uint32_t mask, uint64_t key) {
    size_t low = 0, high = items.size / item_size;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if ((usp_load32(items.data + middle * item_size) & mask) <= key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static usp_span read_array(usp_reader *header, usp_span container, bool is_wide, size_t item_size) {
    uint64_t offset = is_wide ? usp_read32(header) : usp_read16(header);
    uint64_t size = (uint64_t)item_size * (is_wide ? usp_read32(header) : usp_read16(header));
    if (!usp_span_holds(container, offset, size))
        usp_reader_fail(header, "an array lies outside the section");
    return header->problem ? (usp_span){0} : usp_span_clip(container, offset, size);
}

/* Narrows `found`, which starts as the page's range of offsets. Returns a problem or NULL. */
static const char *search_page(const unwind_info *info, usp_span page, uint64_t offset,
                               entry *found) {
    usp_reader header = {.span = page};
    uint32_t kind = usp_read32(&header);
    if (kind != REGULAR_PAGE && kind != COMPRESSED_PAGE)
        return "a page is of an unknown kind";
    bool is_compressed = kind == COMPRESSED_PAGE;
    size_t item_size = is_compressed ? 4 : 8;
    uint32_t mask = is_compressed ? 0xffffff : UINT32_MAX;
    uint64_t origin = is_compressed ? found->code.start : 0;
    usp_span items = read_array(&header, page, false, item_size);
    size_t rank = rank_of(items, item_size, mask, offset - origin);
    if (rank < items.size / item_size)
        found->code.end = origin + (usp_load32(items.data + rank * item_size) & mask);
    if (!rank)
        return header.problem;
    const uint8_t *item = items.data + (rank - 1) * item_size;
    found->code.start = origin + (usp_load32(item) & mask);
    if (!is_compressed) {
        found->encoding = usp_load32(item + 4);
        return NULL;
    }
    usp_span own_encodings = read_array(&header, page, false, 4);
    size_t at = 4 * (size_t)item[3];
    usp_reader encoding = at < info->common_encodings.size
                              ? usp_reader_at(info->common_encodings, at)
                              : usp_reader_at(own_encodings, at - info->common_encodings.size);
    found->encoding = usp_read32(&encoding);
    return encoding.problem ? "an entry names an encoding that is not there" : NULL;
}

/* The encoding is 0 where there is none; past the last entry, so is the range's end. */
static const char *find_entry(const unwind_info *info, const usp_image *image, uint64_t address,
                              entry *found) {
    *found = (entry){0};
    uint64_t offset = address - image->base;
    size_t rank =
        address < image->base ? 0 : rank_of(info->index, INDEX_ENTRY_SIZE, UINT32_MAX, offset);
    if (rank == info->index.size / INDEX_ENTRY_SIZE)
        return NULL;
    const uint8_t *next = info->index.data + rank * INDEX_ENTRY_SIZE;
    found->code.end = usp_load32(next);
    const char *problem = NULL;
    if (rank) {
        found->code.start = usp_load32(next - INDEX_ENTRY_SIZE);
        usp_span page = usp_span_from(info->bytes, usp_load32(next - INDEX_ENTRY_SIZE + 4));
        problem = search_page(info, page, offset, found);
    }
    found->code.start += image->base;
    found->code.end += image->base;
    return problem;
}

static usp_range function_in(const unwind_info *info, usp_range code, uint64_t address) {
    size_t rank = usp_count_up_to(info->starts, info->start_count, sizeof *info->starts, address);
    if (rank)
        code.start = usp_max(code.start, info->starts[rank - 1]);
    if (rank < info->start_count)
        code.end = usp_min(code.end, info->starts[rank]);
    return code;
}

static usp_lookup find_rule(const void *data, const usp_image *image, usp_query query,
                            usp_answer *answer) {
    const unwind_info *info = data;
    uint64_t address = usp_query_address(query);
    entry found;
    answer->problem = find_entry(info, image, address, &found);
    answer->problem_offset = address - image->base;
    if (answer->problem)
        return USP_LOOKUP_DAMAGED;
    if (!usp_compact_is_dwarf(image->arch->cpu, found.encoding)) {
        answer->function = function_in(info, found.code, address);
        answer->row_end = answer->function.end;
        return usp_compact_rule(image, found.encoding, found.code.start, answer);
    }
    /* An offset too large for the encoding is written as 0; the __eh_frame table then serves. */
    uint32_t offset = found.encoding & 0xffffff;
    usp_lookup result = offset ? usp_cfi_rule_in_fde(&info->eh_frame, image, offset, query, answer)
                               : USP_LOOKUP_NONE;
    /* Compilers for this platform leave epilogues out of DWARF too. Trampolines are exact. */
    bool is_compiled = result == USP_LOOKUP_FOUND && !usp_rule_has_expression(&answer->rule) &&
                       !(answer->rule.flags & (USP_RULE_SIGNAL_FRAME | USP_RULE_OUTERMOST));
    return is_compiled ? USP_LOOKUP_BODY_ONLY : result;
}

static bool next_function(const void *data, const usp_image *image, uint64_t address,
                          usp_range *function) {
    entry found;
    while (!find_entry(data, image, address, &found) && found.code.end > address) {
        if (found.encoding & 0x0f000000) {
            *function = function_in(data, found.code, address);
            return true;
        }
        address = found.code.end;
    }
    return false;
}

static void count_start(void *context, uint64_t address, const char *name) {
    (void)name;
    unwind_info *info = context;
    if (info->starts)
        info->starts[info->start_count] = address;
    info->start_count++;
}

static bool add_unwind_info(usp_image *image, usp_arena *arena, usp_span bytes,
                            const usp_cfi_section *eh_frame) {
    static const usp_front_end front_end = {"__unwind_info", find_rule, next_function};
    unwind_info *info = usp_arena_alloc(arena, 1, sizeof *info);
    if (!info)
        return false;
    *info = (unwind_info){.bytes = bytes, .eh_frame = *eh_frame};
    usp_reader header = {.span = bytes};
    uint32_t version = usp_read32(&header);
    info->common_encodings = read_array(&header, bytes, true, 4);
    usp_reader_skip(&header, 8);
    info->index = read_array(&header, bytes, true, INDEX_ENTRY_SIZE);
    if (header.problem || version != 1) {
        image->problem = "its __unwind_info is cut, damaged or of an unknown version";
        return true;
    }
    usp_macho_each_start(image, count_start, info);
    info->starts = usp_arena_alloc(arena, info->start_count, sizeof *info->starts);
    if (!info->starts)
        return false;
    info->start_count = 0;
    usp_macho_each_start(image, count_start, info);
    usp_sort_by_key(info->starts, info->start_count, sizeof *info->starts);
    usp_image_add_table(image, &front_end, info);
    return true;
}

static usp_span bytes_of(const usp_image *image, const usp_macho_section *section) {
    return section ? usp_file_load(image->storage, section->stored) : (usp_span){0};
}

bool usp_macho_add_tables(usp_image *image, usp_arena *arena) {
    const usp_macho *macho = usp_image_macho(image);
    const usp_macho_section *compact = usp_macho_section_named(macho, "__unwind_info");
    const usp_macho_section *eh = usp_macho_section_named(macho, "__eh_frame");
    const usp_macho_section *debug = usp_macho_section_named(macho, "__debug_frame");
    usp_cfi_section eh_frame = {
        .arch = image->arch, .bytes = bytes_of(image, eh), .address = eh ? eh->address : 0};
    usp_cfi_section debug_frame = {
        .arch = image->arch, .bytes = bytes_of(image, debug), .is_debug_frame = true};
    if (!macho->is_dsym)
        usp_macho_add_stubs(image);
    return (!compact || macho->is_dsym ||
            add_unwind_info(image, arena, bytes_of(image, compact), &eh_frame)) &&
           (!eh_frame.bytes.size || usp_cfi_add_table(image, arena, &eh_frame)) &&
           (!debug_frame.bytes.size || usp_cfi_add_table(image, arena, &debug_frame));
}
