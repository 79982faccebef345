#include "symbols/dwarf/three_bytes.h"

#if USP_WITH_LIBDWARF

#include "base/dict.h"
#include "base/inflate.h"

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
    uint64_t attribute = usp_read_uleb(&copy->from);
    size_t form_start = copy->from.offset;
    uint64_t form = usp_read_uleb(&copy->from);
    if (form == DW_FORM_implicit_const)
        usp_read_sleb(&copy->from);
    if (form != DW_FORM_strx3 && form != DW_FORM_addrx3)
        return attribute != 0;
    copy_until(copy, start);
    if (copy->to)
        memcpy(copy->to + start + copy->growth, low_bytes, sizeof low_bytes);
    copy->growth += sizeof low_bytes;
    copy_until(copy, copy->from.offset);
    if (copy->to)
        copy->to[form_start + copy->growth] -= DW_FORM_strx3 - DW_FORM_strx1; /* As for addrx. */
    return attribute != 0;
}

static void divide_table(copier *copy) {
    while (usp_read_uleb(&copy->from)) {
        usp_read_uleb(&copy->from);
        usp_read8(&copy->from);
        while (divide_attribute(copy))
            continue;
    }
}

/* `moved` has the offset of each table in the copy, plus one. A unit that points to none is given
 * an offset that guard.c refuses. */
static void redirect_units(uint8_t *info, size_t size, const usp_dict *moved) {
    usp_reader units = usp_reader_at((usp_span){info, size}, 0);
    while (usp_reader_left(&units)) {
        unsigned offset_size = 4;
        uint64_t length = usp_read32(&units);
        if (length == UINT32_MAX)
            length = usp_read_word(&units, offset_size = 8);
        uint8_t *start = info + units.offset;
        usp_reader header = usp_reader_at(usp_read_span(&units, length), 0);
        usp_reader_skip(&header, usp_read16(&header) == 5 ? 2 : 0);
        uint8_t *field = start + header.offset;
        uint64_t offset = (uint64_t)usp_dict_get(moved, usp_read_word(&header, offset_size)) - 1;
        if (header.problem)
            return;
        memcpy(field, &offset, offset_size);
    }
}

bool usp_divide_three_byte_forms(usp_span sections[USP_DEBUG_SECTION_COUNT], usp_arena *arena) {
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
    bool has_memory = copy.to && units;
    while (has_memory && usp_reader_left(&copy.from)) {
        size_t offset = copy.from.offset;
        if (tables.data[offset]) /* Not padding. */
            has_memory = usp_dict_put(&moved, offset, offset + copy.growth + 1);
        divide_table(&copy);
    }
    if (has_memory) {
        copy_until(&copy, tables.size);
        redirect_units(memcpy(units, info.data, info.size), info.size, &moved);
        sections[USP_DEBUG_ABBREV] = (usp_span){copy.to, size};
        sections[USP_DEBUG_INFO] = (usp_span){units, info.size};
    }
    usp_dict_free(&moved);
    return has_memory;
}

#endif
