/* Finding the FDE for an address. */
#include "base/sorted.h"
#include "formats/dwarf/entry.h"

typedef struct {
    uint64_t start;
    uint64_t offset;
} index_entry;

/* With neither index, as when a signal handler reads a module that has no header, every lookup
 * reads through the section. */
typedef struct {
    usp_cfi_section section;
    const uint8_t *header_index; /* Pairs of 32-bit offsets from `header`. */
    uint64_t header;
    const index_entry *own_index;
    size_t count;
    const char *problem; /* The first damage met while indexing. */
    uint64_t problem_offset;
} cfi_table;

static uint64_t header_word(const cfi_table *table, size_t index) {
    uint64_t address =
        table->header + (uint64_t)(int32_t)usp_load32(table->header_index + 4 * index);
    return table->section.arch->word_size == 4 ? address & UINT32_MAX : address;
}

static uint64_t offset_at(const cfi_table *table, size_t index) {
    return table->own_index ? table->own_index[index].offset
                            : header_word(table, 2 * index + 1) - table->section.address;
}

static uint64_t start_at(const cfi_table *table, size_t index) {
    return table->own_index ? table->own_index[index].start : header_word(table, 2 * index);
}

/* How many entries start at or before `address`. */
static size_t count_up_to(const cfi_table *table, uint64_t address) {
    if (table->own_index)
        return usp_count_up_to(table->own_index, table->count, sizeof(index_entry), address);
    enum { WAYS = 8 };
    int64_t wanted = (int64_t)(address - table->header);
    size_t low = 0, count = table->count;
    /* A sampler finds the index cold, so each round asks for several entries at once. */
    for (size_t part; count >= WAYS * WAYS; count -= (WAYS - 1) * part) {
        size_t below = 0;
        part = count / WAYS;
        for (size_t i = 1; i < WAYS; i++)
            below += (int32_t)usp_load32(table->header_index + 8 * (low + i * part)) <= wanted;
        low += below * part;
    }
    for (size_t i = 0; i < count; i += 8)
        USP_PREFETCH(table->header_index + 8 * (low + i));
    while (count > 1) {
        size_t half = count / 2;
        low += (int32_t)usp_load32(table->header_index + 8 * (low + half)) <= wanted ? half : 0;
        count -= half;
    }
    return low + (count && header_word(table, 2 * low) <= address);
}

/* Linkers leave the FDEs of discarded functions in .debug_frame, at address 0 or near it. */
static bool is_live(const usp_image *image, usp_range range) {
    if (range.end <= range.start || range.start == 0)
        return false;
    const usp_segment *segment = usp_image_segment(image, range.start);
    return !image->segment_count || (segment && segment->is_code);
}

/* Moves `*offset` to the next live FDE and `*next` past it. */
static bool next_live_fde(const usp_cfi_section *section, const usp_image *image, uint64_t *offset,
                          uint64_t *next, usp_fde *fde) {
    for (;;) {
        *offset = *next;
        usp_record record = usp_cfi_read_record(section, image, next, fde);
        if (record == USP_RECORD_END)
            return false;
        if (record == USP_RECORD_FDE && is_live(image, fde->range))
            return true;
    }
}

/* The FDE that ends soonest after `address`. */
static USP_NOINLINE bool search_unindexed(const cfi_table *table, const usp_image *image,
                                          uint64_t address, uint64_t *found, usp_range *range) {
    usp_fde fde = {0};
    *range = (usp_range){UINT64_MAX, UINT64_MAX};
    for (uint64_t offset, next = 0; next_live_fde(&table->section, image, &offset, &next, &fde);) {
        if (fde.range.end > address && fde.range.end < range->end) {
            *range = fde.range;
            *found = offset;
        }
    }
    return range->start != UINT64_MAX;
}

/* An entry for assembly may have no directives, as for RISC-V's _dl_runtime_resolve. With a link
 * register, nothing on the stack would show that its leaf rule is wrong. */
static USP_NOINLINE bool omits_frame(const usp_image *image, const usp_answer *answer) {
    enum { LONGEST_INSTRUCTION = 4 };
    const usp_rule *rule = &answer->rule;
    return !rule->count && !rule->flags &&
           usp_location_equal(rule->cfa, usp_is(image->arch->sp, 0)) &&
           answer->row_start == answer->function.start && answer->row_end == answer->function.end &&
           image->arch->opens_frame(
               usp_image_bytes(image, answer->function.start, LONGEST_INSTRUCTION));
}

/* Where a compiler leaves epilogues out, the row that the prologue sets up is the last. */
static USP_NOINLINE bool omits_epilogue(const usp_image *image, const usp_answer *answer) {
    const usp_rule *rule = &answer->rule;
    return answer->row_end == answer->function.end && answer->row_start > answer->function.start &&
           !rule->flags && !usp_location_equal(rule->cfa, usp_is(image->arch->sp, 0)) &&
           image->arch->may_hide_epilogue(
               usp_image_bytes(image, answer->row_start, answer->row_end - answer->row_start));
}

static USP_HOT usp_lookup find_rule(const void *data, const usp_image *image, usp_query query,
                                    usp_answer *answer) {
    const cfi_table *table = data;
    usp_lookup lookup = USP_LOOKUP_NONE;
    if (table->own_index || table->header_index) {
        /* An empty FDE can share its start with a real one, and sort after it. */
        size_t count = count_up_to(table, usp_query_address(query));
        if (count)
            lookup = usp_cfi_rule_in_fde(&table->section, image, offset_at(table, count - 1), query,
                                         answer);
        bool is_hidden = count > 1 && lookup == USP_LOOKUP_NONE;
        if (is_hidden)
            lookup = usp_cfi_rule_in_fde(&table->section, image, offset_at(table, count - 2), query,
                                         answer);
        if (lookup == USP_LOOKUP_FOUND && table->section.arch->opens_frame &&
            omits_frame(image, answer))
            lookup = USP_LOOKUP_BODY_ONLY;
        if (lookup == USP_LOOKUP_FOUND && table->section.arch->may_hide_epilogue &&
            omits_epilogue(image, answer))
            lookup = USP_LOOKUP_BODY_ONLY;
        /* Where entries overlap, the row's other addresses may be another's. */
        if (is_hidden || (count < table->count && start_at(table, count) < answer->row_end))
            answer->row_start = 0;
    } else {
        uint64_t offset = 0;
        usp_range range;
        if (search_unindexed(table, image, usp_query_address(query), &offset, &range))
            lookup = usp_cfi_rule_in_fde(&table->section, image, offset, query, answer);
        answer->row_start = 0;
    }
    if (lookup != USP_LOOKUP_NONE || !table->problem)
        return lookup;
    answer->problem = table->problem;
    answer->problem_offset = table->problem_offset;
    return USP_LOOKUP_DAMAGED;
}

static bool next_function(const void *data, const usp_image *image, uint64_t address,
                          usp_range *function) {
    const cfi_table *table = data;
    uint64_t offset;
    if (!table->own_index && !table->header_index)
        return search_unindexed(table, image, address, &offset, function);
    usp_fde fde = {0};
    size_t before = count_up_to(table, address);
    for (size_t i = before > 2 ? before - 2 : 0; i < table->count; i++) {
        offset = offset_at(table, i);
        usp_record record = usp_cfi_read_record(&table->section, image, &offset, &fde);
        if (record == USP_RECORD_FDE && fde.range.end > usp_max(address, fde.range.start)) {
            *function = fde.range;
            return true;
        }
    }
    return false;
}

static const usp_front_end eh_frame = {".eh_frame", find_rule, next_function};
static const usp_front_end debug_frame = {".debug_frame", find_rule, next_function};

/* Counts the FDEs, and notes the first damage. */
static size_t survey(cfi_table *table, const usp_image *image) {
    size_t count = 0;
    usp_fde fde = {0};
    for (uint64_t offset = 0; offset < table->section.bytes.size;) {
        usp_record record = usp_cfi_read_record(&table->section, image, &offset, &fde);
        if (fde.instructions.problem && !table->problem) {
            table->problem = fde.instructions.problem;
            table->problem_offset = fde.instructions.offset;
        }
        if (record == USP_RECORD_END)
            break;
        count += record == USP_RECORD_FDE;
    }
    return count;
}

static bool build_index(cfi_table *table, const usp_image *image, usp_arena *arena) {
    if (arena->is_fixed)
        return true;
    size_t capacity = survey(table, image);
    index_entry *index = usp_arena_alloc(arena, capacity, sizeof *index);
    if (!index)
        return false;
    usp_fde fde = {0};
    for (uint64_t offset, next = 0;
         table->count < capacity && next_live_fde(&table->section, image, &offset, &next, &fde);)
        index[table->count++] = (index_entry){fde.range.start, offset};
    usp_sort_by_key(index, table->count, sizeof *index);
    table->own_index = index;
    return true;
}

static const usp_front_end *front_end_for(const usp_cfi_section *section) {
    return section->is_debug_frame ? &debug_frame : &eh_frame;
}

/* `header` is 0 if there is none. */
static cfi_table *add_table(usp_image *image, usp_arena *arena, const usp_front_end *front_end,
                            const usp_cfi_section *section, uint64_t header) {
    cfi_table *table = usp_arena_alloc(arena, 1, sizeof *table);
    if (!table)
        return NULL;
    *table = (cfi_table){.section = *section, .header = header};
    usp_image_add_table(image, front_end, table);
    return table;
}

bool usp_cfi_add_table(usp_image *image, usp_arena *arena, const usp_cfi_section *section) {
    cfi_table *table = add_table(image, arena, front_end_for(section), section, 0);
    return table && build_index(table, image, arena);
}

/* False if the table's header has no index to use. */
static USP_NOINLINE USP_HOT bool read_header(cfi_table *table, const usp_image *image) {
    const usp_cfi_section *section = &table->section;
    enum { LONGEST_HEADER = 64 };
    uint64_t header = table->header;
    usp_cfi_section header_section = {.arch = section->arch,
                                      .bytes = usp_image_bytes(image, header, LONGEST_HEADER),
                                      .address = header,
                                      .data_base = header};
    usp_pointer_bases bases = {&header_section, image, .address_size = section->arch->word_size};
    usp_reader reader = usp_reader_at(header_section.bytes, 0);
    if (usp_read8(&reader) != 1)
        usp_reader_fail(&reader, "the .eh_frame_hdr has an unknown version");
    uint8_t frame_encoding = usp_read8(&reader), count_encoding = usp_read8(&reader);
    uint8_t index_encoding = usp_read8(&reader);
    uint64_t frames = usp_cfi_read_pointer(&reader, frame_encoding, &bases);
    if (!section->bytes.size && !reader.problem) {
        table->section.address = frames;
        table->section.bytes = usp_image_bytes(image, frames, UINT64_MAX);
    }
    if (!table->section.bytes.size)
        table->problem = reader.problem ? reader.problem : "the .eh_frame_hdr leads to no data";

    /* Every linker writes this encoding. Any other is no quicker to search than our own index. */
    if (count_encoding != USP_PE_OMIT && index_encoding == USP_PE_DATAREL_SDATA4) {
        uint64_t count = usp_cfi_read_pointer(&reader, count_encoding, &bases);
        usp_span index = usp_span_from(usp_image_stored(image, header), reader.offset);
        if (count && count <= index.size / 8 &&
            usp_file_load_part(image->storage, index, 0, 8 * count).size) {
            table->header_index = index.data;
            table->count = (size_t)count;
            return true;
        }
    }
    return false;
}

bool usp_cfi_add_table_with_header(usp_image *image, usp_arena *arena,
                                   const usp_cfi_section *section, uint64_t header) {
    cfi_table *table = add_table(image, arena, front_end_for(section), section, header);
    return table && (read_header(table, image) || build_index(table, image, arena));
}

static USP_HOT usp_lookup find_rule_lazily(const void *data, const usp_image *image,
                                           usp_query query, usp_answer *answer) {
    cfi_table table = *(const cfi_table *)data;
    read_header(&table, image);
    USP_PREFETCH(table.section.bytes.data); /* Most FDEs have the first CIE. */
    return find_rule(&table, image, query, answer);
}

static bool next_function_lazily(const void *data, const usp_image *image, uint64_t address,
                                 usp_range *function) {
    cfi_table table = *(const cfi_table *)data;
    read_header(&table, image);
    return next_function(&table, image, address, function);
}

bool usp_cfi_add_lazy_table(usp_image *image, usp_arena *arena, const usp_cfi_section *section,
                            uint64_t header) {
    static const usp_front_end lazy = {".eh_frame", find_rule_lazily, next_function_lazily};
    return add_table(image, arena, &lazy, section, header) != NULL;
}

/* Whether a CIE and then an FDE for real code begin the section. */
static bool begins_with_frames(const usp_cfi_section *section, const usp_image *image) {
    usp_fde fde = {0};
    uint64_t offset = 0;
    usp_record first = usp_cfi_read_record(section, image, &offset, &fde);
    return first == USP_RECORD_OTHER &&
           usp_cfi_read_record(section, image, &offset, &fde) == USP_RECORD_FDE &&
           is_live(image, fde.range);
}

void usp_cfi_search_image(const usp_image *image, usp_cfi_section *section) {
    /* After the length: a CIE's id, version 1, and the "z" that its augmentation starts with. */
    const usp_span signature = USP_LITERAL("\0\0\0\0\1z");
    /* Backward, since the tables follow the code and would else be found after reading it all. */
    for (size_t i = image->segment_count; i-- > 0;) {
        const usp_segment *segment = &image->segments[i];
        usp_span bytes = usp_file_load(image->storage, segment->stored);
        for (size_t at = (size_t)(-segment->address & 3); at + 16 <= bytes.size; at += 4) {
            if (memcmp(bytes.data + at + 4, signature.data, signature.size) != 0)
                continue;
            section->bytes = usp_span_from(bytes, at);
            section->address = segment->address + at;
            if (begins_with_frames(section, image))
                return;
        }
    }
    section->bytes = (usp_span){0};
}
