/* A header, a sorted index of functions, and for each a list of rows. A row locates only the CFA,
 * the return address and the fp. */
#include "formats/sframe/sframe.h"

enum { MAGIC = 0xdee2, SORTED = 1, STARTS_ARE_RELATIVE = 4 };

typedef struct {
    usp_span bytes;
    uint64_t address;
} table;

typedef struct {
    unsigned version, flags, entry_size;
    int8_t fp_offset, return_offset; /* From the CFA, where the ABI fixes them; otherwise 0. */
    usp_span index, rows;
    size_t count;
    uint64_t address, index_offset;
} header;

/* Returns what is wrong, or NULL. */
static const char *read_header(const table *section, const usp_arch *arch, header *out) {
    enum { ARM64 = 2, X86_64 = 3 };
    static const uint8_t entry_sizes[] = {[1] = 17, [2] = 20, [3] = 16};
    usp_reader in = {.span = section->bytes};
    unsigned magic = usp_read16(&in);
    out->version = usp_read8(&in);
    out->flags = usp_read8(&in);
    unsigned abi = usp_read8(&in);
    out->fp_offset = (int8_t)usp_read8(&in);
    out->return_offset = (int8_t)usp_read8(&in);
    unsigned extra = usp_read8(&in);
    uint64_t count = usp_read32(&in);
    usp_reader_skip(&in, 4); /* The number of rows. */
    uint64_t rows_size = usp_read32(&in), index_at = usp_read32(&in), rows_at = usp_read32(&in);
    usp_reader_skip(&in, extra);
    if (in.problem || magic != MAGIC)
        return "it has no SFrame header";
    if (!out->version || out->version >= USP_COUNT(entry_sizes))
        return "its SFrame version is not 1, 2 or 3";
    if (arch->cpu != (abi == ARM64 ? USP_CPU_ARM64 : abi == X86_64 ? USP_CPU_X86_64 : 0))
        return "its SFrame ABI is not x86-64 or arm64, or not that of the image";
    if (!(out->flags & SORTED))
        return "its functions are not sorted; link with a linker that knows SFrame";
    out->entry_size = entry_sizes[out->version];
    out->address = section->address;
    out->index_offset = in.offset + index_at;
    out->index = usp_span_clip(in.span, out->index_offset, count * out->entry_size);
    out->rows = usp_span_clip(in.span, in.offset + rows_at, rows_size);
    out->count = out->index.size / out->entry_size;
    return out->count < count ? "its index is cut short" : NULL;
}

static usp_range range_of(const header *head, size_t entry) {
    size_t offset = entry * head->entry_size, width = head->version >= 3 ? 8 : 4;
    const uint8_t *fields = head->index.data + offset;
    uint64_t start = width == 8 ? usp_load64(fields) : (uint64_t)(int32_t)usp_load32(fields);
    start += head->address + (head->flags & STARTS_ARE_RELATIVE ? head->index_offset + offset : 0);
    return (usp_range){start, start + usp_load32(fields + width)};
}

/* How many functions start at or before `address`. */
static size_t rank_of(const header *head, uint64_t address) {
    size_t low = 0, high = head->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (range_of(head, middle).start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

typedef struct {
    usp_reader rows;
    uint32_t row_count;
    unsigned start_size; /* Of a row's first field. */
    unsigned period;     /* The rows repeat after this many bytes, as in a PLT; or 0. */
    bool is_flexible, is_signal_frame;
} function;

static function read_function(const header *head, size_t entry) {
    enum { REPEATS = 0x10, SIGNAL_FRAME = 0x80, FLEXIBLE = 1, PLT_ENTRY = 16 };
    const uint8_t *fields = head->index.data + entry * head->entry_size;
    function out = {
        .rows = usp_reader_at(head->rows, usp_load32(fields + (head->version >= 3 ? 12 : 8)))};
    unsigned info, type = 0;
    if (head->version >= 3) {
        out.row_count = usp_read16(&out.rows);
        info = usp_read8(&out.rows);
        type = usp_read8(&out.rows) & 0x1f;
        out.period = usp_read8(&out.rows);
        out.is_signal_frame = info & SIGNAL_FRAME;
    } else {
        out.row_count = usp_load32(fields + 12);
        info = fields[16];
        out.period = head->version == 2 ? fields[17] : PLT_ENTRY;
    }
    if (type > FLEXIBLE || (info & 15) > 2 || ((info & REPEATS) && !out.period))
        usp_reader_fail(&out.rows, "a function is of an unknown type");
    out.start_size = 1U << (info & 3);
    out.period = info & REPEATS ? out.period : 0;
    out.is_flexible = type == FLEXIBLE;
    return out;
}

static uint32_t read_unsigned(usp_reader *in, unsigned size) {
    return size == 1 ? usp_read8(in) : size == 2 ? usp_read16(in) : usp_read32(in);
}

static int32_t read_signed(usp_reader *in, unsigned size) {
    uint32_t sign = 1U << (8 * size - 1);
    return (int32_t)((read_unsigned(in, size) ^ sign) - sign);
}

typedef struct {
    usp_reader words;
    unsigned info, word_size;
} row;

/* A control word and an offset, or a lone 0 where there is nothing to say. */
static usp_location read_flexible(const usp_arch *arch, row *in) {
    enum { FROM_REGISTER = 1, DEREFERENCED = 2 };
    uint32_t control = usp_reader_left(&in->words) ? read_unsigned(&in->words, in->word_size) : 0;
    if (!control)
        return (usp_location){0};
    unsigned base = control & FROM_REGISTER ? arch->from_dwarf(control >> 3) : USP_CFA;
    int32_t offset = read_signed(&in->words, in->word_size);
    return control & DEREFERENCED ? usp_at(base, offset) : usp_is(base, offset);
}

static usp_location read_slot(row *in) {
    int32_t offset = usp_reader_left(&in->words) ? read_signed(&in->words, in->word_size) : 0;
    return offset ? usp_at(USP_CFA, offset) : (usp_location){0};
}

static void locate(usp_rule *rule, unsigned target, usp_location location, int8_t fixed) {
    if (location.kind != USP_LOCATION_UNDEFINED)
        usp_rule_set(rule, target, location);
    else if (fixed)
        usp_rule_set(rule, target, usp_at(USP_CFA, fixed));
}

/* Returns what is wrong, or NULL. */
static const char *make_rule(const usp_arch *arch, const header *head, const function *owner,
                             row *in, usp_rule *rule) {
    enum { FROM_SP = 1, SIGNED = 0x80 };
    if (!in->words.span.size) {
        usp_outermost_rule(arch, rule);
        return NULL;
    }
    usp_location return_address = {0}, fp;
    if (owner->is_flexible) {
        usp_rule_init(rule, read_flexible(arch, in));
        return_address = read_flexible(arch, in);
        fp = read_flexible(arch, in);
    } else {
        usp_rule_init(rule, usp_is(in->info & FROM_SP ? arch->sp : arch->fp,
                                   read_signed(&in->words, in->word_size)));
        if (!head->return_offset)
            return_address = read_slot(in);
        fp = read_slot(in);
    }
    rule->flags = (in->info & SIGNED ? USP_RULE_SIGNED_RETURN : 0) |
                  (owner->is_signal_frame ? USP_RULE_SIGNAL_FRAME : 0);
    /* The function may have saved any of the others, and changed it since. */
    for (uint64_t left = arch->callee_saved & ~USP_BIT(arch->fp); left; left &= left - 1)
        usp_rule_set(rule, usp_lowest_bit(left), (usp_location){0});
    locate(rule, usp_has_link(arch) ? arch->link : arch->pc, return_address, head->return_offset);
    locate(rule, arch->fp, fp, head->fp_offset);
    if (rule->cfa.kind == USP_LOCATION_UNDEFINED || rule->cfa.base == USP_CFA)
        return "a row does not locate the CFA";
    if (!usp_has_link(arch) && !usp_rule_find(rule, arch->pc))
        return "a row does not locate the return address";
    return in->words.problem;
}

/* Finds the last row that starts by `offset`, and stores where the next one starts. */
static bool find_row(function *owner, uint64_t offset, row *found, uint64_t *end) {
    usp_reader *in = &owner->rows;
    for (uint32_t i = 0; i < owner->row_count && !in->problem; i++) {
        uint32_t start = read_unsigned(in, owner->start_size);
        if (start > offset) {
            *end = usp_min(*end, start);
            break;
        }
        found->info = usp_read8(in);
        found->word_size = 1U << (found->info >> 5 & 3);
        if (found->word_size > 4)
            usp_reader_fail(in, "a row's words are of an unknown size");
        found->words.span = usp_read_span(in, (uint64_t)(found->info >> 1 & 15) * found->word_size);
    }
    return found->word_size;
}

static usp_lookup find_rule(const void *data, const usp_image *image, usp_query query,
                            usp_answer *answer) {
    header head;
    uint64_t address = usp_query_address(query);
    answer->problem = read_header(data, image->arch, &head);
    if (answer->problem)
        return USP_LOOKUP_DAMAGED;
    size_t rank = rank_of(&head, address);
    if (!rank || !usp_range_holds(range_of(&head, rank - 1), address))
        return USP_LOOKUP_NONE;
    usp_range range = answer->function = range_of(&head, rank - 1);
    function owner = read_function(&head, rank - 1);
    size_t first_row = owner.rows.offset;
    uint64_t offset = owner.period ? (address - range.start) % owner.period : address - range.start;
    uint64_t end = owner.period ? owner.period : range.end - range.start;
    row found = {0};
    bool has_row = find_row(&owner, offset, &found, &end);
    answer->work += owner.rows.offset - first_row;
    answer->row_end = usp_min(address - offset + end, range.end);
    answer->problem_offset = head.index_offset + (rank - 1) * head.entry_size;
    answer->problem = owner.rows.problem;
    if (!answer->problem && has_row)
        answer->problem = make_rule(image->arch, &head, &owner, &found, &answer->rule);
    return answer->problem ? USP_LOOKUP_DAMAGED : has_row ? USP_LOOKUP_FOUND : USP_LOOKUP_NONE;
}

static bool next_function(const void *data, const usp_image *image, uint64_t address,
                          usp_range *range) {
    header head;
    if (read_header(data, image->arch, &head))
        return false;
    size_t rank = rank_of(&head, address);
    for (size_t entry = rank ? rank - 1 : 0; entry < head.count; entry++) {
        *range = range_of(&head, entry);
        if (range->end > address && range->end > range->start)
            return true;
    }
    return false;
}

bool usp_sframe_add_table(usp_image *image, usp_arena *arena, usp_range place) {
    static const usp_front_end front_end = {".sframe", find_rule, next_function};
    if (place.end <= place.start)
        return true;
    table *section = usp_arena_alloc(arena, 1, sizeof *section);
    if (!section)
        return false;
    *section = (table){usp_image_bytes(image, place.start, place.end - place.start), place.start};
    if (section->bytes.size)
        usp_image_add_table(image, &front_end, section);
    return true;
}
