#include "symbols/dwarf/three_bytes.h"

#if USP_WITH_LIBDWARF

#include "base/dict.h"
#include "base/inflate.h"
#include "symbols/dwarf/raw.h"

#include <dwarf.h>

static const uint8_t low_bytes[] = {(USP_AT_LOW_BYTES & 0x7f) | 0x80, USP_AT_LOW_BYTES >> 7,
                                    DW_FORM_data2};

typedef struct {
    usp_reader from;
    uint8_t *to;   /* NULL to measure only. */
    size_t copied; /* Of `from`. */
    size_t growth;
} copier;

static void copy_until(copier *copy, size_t offset) {
    if (copy->to)
        memcpy(copy->to + copy->copied + copy->growth, copy->from.span.data + copy->copied,
               offset - copy->copied);
    copy->copied = offset;
}

/* False after an abbreviation's last. */
static bool divide_attribute(copier *copy) {
    size_t start = copy->from.offset;
    usp_raw_attribute attribute;
    if (!usp_read_attribute(&copy->from, &attribute))
        return false;
    if (attribute.form != DW_FORM_strx3 && attribute.form != DW_FORM_addrx3)
        return true;
    copy_until(copy, start);
    if (copy->to)
        memcpy(copy->to + start + copy->growth, low_bytes, sizeof low_bytes);
    copy->growth += sizeof low_bytes;
    copy_until(copy, copy->from.offset);
    if (copy->to) /* The forms of addresses are as far apart. */
        copy->to[attribute.form_at + copy->growth] -= DW_FORM_strx3 - DW_FORM_strx1;
    return true;
}

static void divide_table(copier *copy) {
    while (usp_read_abbreviation(&copy->from).code)
        while (divide_attribute(copy))
            continue;
}

/* `moved` has the offset of each table in the copy, plus one. A unit that points to none is given
 * an offset that guard.c refuses. */
static void redirect_units(uint8_t *info, size_t size, const usp_dict *moved) {
    for (size_t start = 0; start < size;) {
        usp_raw_unit unit = usp_raw_entries((usp_span){info, size}, start);
        if (unit.body.problem) /* guard.c cuts the section here. */
            return;
        uint64_t offset = (uint64_t)usp_dict_get(moved, unit.abbreviations) - 1;
        memcpy(info + start + unit.abbreviations_at, &offset, unit.offset_size);
        start += unit.body.span.size;
    }
}

bool usp_divide_three_byte_forms(usp_span sections[USP_DEBUG_SECTION_COUNT],
                                 const usp_file *storage, usp_arena *arena) {
    usp_span info = sections[USP_DEBUG_INFO], tables = sections[USP_DEBUG_ABBREV];
    copier copy = {.from = usp_reader_at(tables, 0)};
    while (usp_reader_left(&copy.from))
        divide_table(&copy);
    if (!copy.growth || !info.size)
        return true;

    size_t size = tables.size + copy.growth;
    copy = (copier){.from = usp_reader_at(tables, 0), .to = usp_alloc_with_margins(arena, size)};
    uint8_t *units = usp_alloc_with_margins(arena, info.size);
    usp_dict moved = {0};
    bool is_sound = copy.to && units && usp_file_read(storage, info, units);
    while (is_sound && usp_reader_left(&copy.from)) {
        size_t offset = copy.from.offset;
        if (tables.data[offset]) /* Not padding. */
            is_sound = usp_dict_put(&moved, offset, offset + copy.growth + 1);
        divide_table(&copy);
    }
    if (is_sound) {
        copy_until(&copy, tables.size);
        redirect_units(units, info.size, &moved);
        sections[USP_DEBUG_ABBREV] = (usp_span){copy.to, size};
        sections[USP_DEBUG_INFO] = (usp_span){units, info.size};
    }
    usp_dict_free(&moved);
    return is_sound;
}

#endif
