/* One dictionary serves all of a file's tables. It maps a table and a code to the offset of that
 * abbreviation's tag. Code 0, which no abbreviation has, marks a table that has been looked at.
 *
 * Most units are read only as far as their root. So the first look at a table keeps just the code
 * that it seeks, and only a second one indexes the table whole. */
#include "symbols/dwarf/abbreviations.h"

#if USP_WITH_LIBDWARF

#include <dwarf.h>

/* An attribute can take no room in its entry, so only this bounds the work for each byte. */
enum { MOST_ATTRIBUTES = 256 };

enum { USUAL_TABLE = 4096, CODE_BITS = 24, SEEN = 1, INDEXED };

bool usp_read_attribute(usp_reader *abbreviation, usp_attribute *attribute) {
    attribute->name = usp_read_uleb(abbreviation);
    attribute->form = usp_read_uleb(abbreviation);
    if (attribute->form == DW_FORM_implicit_const)
        attribute->constant = (uint64_t)usp_read_sleb(abbreviation);
    return (attribute->name || attribute->form) && !abbreviation->problem;
}

static void skip_abbreviation(usp_reader *table) {
    usp_read_uleb(table);
    usp_read8(table);
    usp_attribute attribute;
    for (unsigned count = 1; usp_read_attribute(table, &attribute); count++)
        if (count > MOST_ATTRIBUTES)
            usp_reader_fail(table, "an entry has more attributes than the limit of 256");
}

/* Indexes the table, or only its abbreviation `wanted` unless that is 0. Returns any problem. Only
 * reading it tells how long it is, so `size` bytes are loaded, and more if those were too few. */
static const char *index_table(usp_dwarf *dwarf, uint64_t table, uint64_t wanted, uint64_t size) {
    if (!dwarf->abbreviation_budget)
        return "its units share more abbreviations than the limit";
    usp_span section = dwarf->sections[USP_DEBUG_ABBREV];
    if (!usp_dwarf_load(dwarf, usp_span_clip(section, table, size)))
        return "a section cannot be read";
    usp_reader next = usp_reader_at(usp_span_clip(section, 0, table + size), table);
    for (uint64_t code; usp_reader_left(&next) && (code = usp_read_uleb(&next));) {
        size_t tag = next.offset;
        skip_abbreviation(&next);
        if (next.problem || code >> CODE_BITS || (wanted && code != wanted))
            continue;
        if (!usp_dict_put(&dwarf->abbreviations, table << CODE_BITS | code, tag))
            return "out of memory";
        if (wanted)
            break;
    }
    if ((next.problem || !usp_reader_left(&next)) && next.span.size < section.size)
        return index_table(dwarf, table, wanted, 16 * size);
    dwarf->abbreviation_budget -= usp_min(next.offset - table, dwarf->abbreviation_budget);
    if (!next.problem &&
        !usp_dict_put(&dwarf->abbreviations, table << CODE_BITS, wanted ? SEEN : INDEXED))
        return "out of memory";
    return next.problem;
}

usp_reader usp_find_abbreviation(usp_dwarf *dwarf, uint64_t table, uint64_t code) {
    usp_span section = dwarf->sections[USP_DEBUG_ABBREV];
    const char *problem = NULL;
    while (!problem && table < section.size && !(code >> CODE_BITS)) {
        size_t tag = usp_dict_get(&dwarf->abbreviations, table << CODE_BITS | code);
        if (tag)
            return usp_reader_at(section, tag);
        uintptr_t mark = usp_dict_get(&dwarf->abbreviations, table << CODE_BITS);
        if (mark == INDEXED)
            break;
        problem = index_table(dwarf, table, mark == SEEN ? 0 : code, USUAL_TABLE);
    }
    return (usp_reader){.problem = problem ? problem : "an entry has no abbreviation"};
}

#endif
