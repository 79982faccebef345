/* Addresses and lists of ranges. */
#include "symbols/dwarf/units.h"

#if USP_WITH_LIBDWARF

enum {
    END_OF_LIST,
    BASE_ADDRESS_INDEX,
    START_INDEX_END_INDEX,
    START_INDEX_LENGTH,
    OFFSET_PAIR,
    BASE_ADDRESS,
    START_END,
    START_LENGTH
};

typedef struct {
    usp_dwarf_reader *reader;
    const usp_unit *unit;
    usp_covers *covers;
    uint32_t index;
    uint64_t first;
} collector;

bool usp_dwarf_is_live(const usp_dwarf_reader *reader, uint64_t address) {
    usp_interval_search search = usp_intervals_at(&reader->code, address);
    return address && usp_intervals_next(&search);
}

static uint64_t indexed_address(const usp_dwarf_reader *reader, const usp_unit *unit,
                                uint64_t index) {
    usp_reader table = usp_reader_at(reader->dwarf->sections[USP_DEBUG_ADDR],
                                     unit->header.addr_base + index * unit->header.address_size);
    return usp_read_word(&table, unit->header.address_size);
}

uint64_t usp_unit_address(const usp_dwarf_reader *reader, const usp_unit *unit, usp_value value) {
    if (value.kind == USP_VALUE_INDEX)
        return indexed_address(reader, unit, value.number);
    return value.kind == USP_VALUE_ADDRESS ? value.number : 0;
}

static void add(collector *into, uint64_t start, uint64_t end) {
    if (start >= end || !usp_dwarf_is_live(into->reader, start))
        return;
    if (!into->first)
        into->first = start;
    if (into->covers)
        usp_dwarf_check_memory(
            into->reader,
            usp_vector_push(into->covers, (usp_cover){{start, end, 0}, into->index, 0}));
}

void usp_dwarf_allow_ranges(usp_dwarf_reader *reader, const usp_dwarf *dwarf) {
    reader->range_budget += (1 << 16) + (uint64_t)dwarf->sections[USP_DEBUG_INFO].size +
                            dwarf->sections[USP_DEBUG_RANGES].size +
                            dwarf->sections[USP_DEBUG_RNGLISTS].size;
}

/* Any number of entries can share one long list. */
static bool may_go_on(collector *into) {
    if (!into->reader->range_budget)
        usp_error_set(usp_dwarf_problem(into->reader), USP_ERROR_LIMIT,
                      "its DWARF has more address ranges than the limit for its size");
    return into->reader->range_budget && into->reader->range_budget--;
}

static void add_old_list(collector *into, usp_reader list) {
    unsigned size = into->unit->header.address_size;
    uint64_t base = into->unit->base_address, selects_base = size == 8 ? UINT64_MAX : UINT32_MAX;
    for (bool is_dropped = false; may_go_on(into);) {
        uint64_t start = usp_read_word(&list, size), end = usp_read_word(&list, size);
        if (!start && !end)
            return;
        if (start == selects_base) {
            base = end;
            is_dropped = base && !usp_dwarf_is_live(into->reader, base);
        } else if (!is_dropped) {
            add(into, base + start, base + end);
        }
    }
}

static void add_list(collector *into, usp_reader list) {
    const usp_unit *unit = into->unit;
    unsigned size = unit->header.address_size;
    uint64_t base = unit->base_address, start;
    /* Offsets from the base of a dropped function could reach into live code. */
    bool is_dropped = false;
    for (uint8_t kind;
         (kind = usp_read8(&list)) != END_OF_LIST && kind <= START_LENGTH && may_go_on(into);) {
        if (kind >= BASE_ADDRESS)
            start = usp_read_word(&list, size);
        else if (kind == OFFSET_PAIR)
            start = base + usp_read_uleb(&list);
        else
            start = indexed_address(into->reader, unit, usp_read_uleb(&list));

        if (kind == BASE_ADDRESS || kind == BASE_ADDRESS_INDEX) {
            base = start;
            is_dropped = !usp_dwarf_is_live(into->reader, base);
        } else if (kind == START_INDEX_END_INDEX) {
            add(into, start, indexed_address(into->reader, unit, usp_read_uleb(&list)));
        } else if (kind == START_END) {
            add(into, start, usp_read_word(&list, size));
        } else if (kind == OFFSET_PAIR) {
            uint64_t end = base + usp_read_uleb(&list);
            add(into, start, is_dropped ? start : end);
        } else {
            add(into, start, start + usp_read_uleb(&list));
        }
    }
}

static void add_ranges(collector *into, const usp_dwarf *owner, usp_value ranges) {
    const usp_unit *unit = into->unit;
    bool is_split = owner != into->reader->dwarf;
    if (unit->header.version < 5) {
        add_old_list(into,
                     usp_reader_at(into->reader->dwarf->sections[USP_DEBUG_RANGES],
                                   ranges.number + (is_split ? unit->header.ranges_base : 0)));
        return;
    }
    usp_span lists = owner->sections[USP_DEBUG_RNGLISTS];
    uint64_t offset = ranges.number;
    if (ranges.kind == USP_VALUE_INDEX) {
        unsigned size = unit->header.offset_size, header_size = size == 8 ? 20 : 12;
        uint64_t table = is_split ? header_size : unit->header.ranges_base;
        usp_reader slot = usp_reader_at(lists, table + ranges.number * size);
        offset = table + usp_read_word(&slot, size);
        if (slot.problem)
            return;
    }
    add_list(into, usp_reader_at(lists, offset));
}

uint64_t usp_unit_add_ranges(usp_dwarf_reader *reader, const usp_unit *unit, const usp_dwarf *owner,
                             const usp_entry *entry, usp_covers *covers, uint32_t index) {
    collector into = {reader, unit, covers, index, 0};
    usp_value high = entry->fields[USP_FIELD_HIGH_PC];
    if (entry->fields[USP_FIELD_RANGES].kind != USP_VALUE_ABSENT) {
        add_ranges(&into, owner, entry->fields[USP_FIELD_RANGES]);
    } else {
        uint64_t start = usp_unit_address(reader, unit, entry->fields[USP_FIELD_LOW_PC]);
        add(&into, start,
            high.kind == USP_VALUE_NUMBER ? start + high.number
                                          : usp_unit_address(reader, unit, high));
    }
    return into.first;
}

#endif
