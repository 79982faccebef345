/* Where functions begin and end when no symbol says. Addresses are offsets. */
#include "analysis/analysis.h"
#include "arch/lift.h"
#include "formats/pe/pdata.h"
#include "symbols/symbolizer.h"

/* The first unwind entry of the file that ends after `offset`. */
static bool next_entry(const usp_symbol_file *file, uint64_t offset, usp_range *range) {
    const usp_image *image = &file->file->image;
    if (!usp_image_next_function(image, image->base + offset, range))
        return false;
    range->start -= image->base;
    range->end -= image->base;
    return true;
}

bool usp_tables_join(const usp_module_symbols *symbols, uint64_t start, uint64_t offset) {
    usp_range range;
    for (size_t i = 0; i < symbols->file_count; i++)
        if (next_entry(symbols->files[i], start, &range) && usp_range_holds(range, start) &&
            usp_range_holds(range, offset))
            return true;
    return false;
}

bool usp_tables_are_silent(const usp_module_symbols *symbols, uint64_t start, uint64_t offset) {
    usp_range range;
    for (size_t i = 0; i < symbols->file_count; i++)
        if (next_entry(symbols->files[i], start, &range) && range.start <= offset)
            return false;
    return true;
}

/* On x86-64 Windows, each later part of a function chains to an earlier one's entry. */
static uint64_t first_part(const usp_image *image, uint64_t start) {
    for (size_t i = 0; i < image->table_count; i++)
        if (image->tables[i].front_end == &usp_pdata_x64)
            return usp_pdata_x64_first_part(image->tables[i].data, image, image->base + start) -
                   image->base;
    return start;
}

/* The stretch between two unwind entries that holds `offset`, if it is short enough for padding. */
static bool find_short_gap(const usp_symbol_file *file, uint64_t offset, usp_range *gap) {
    enum { LONGEST_PADDING = 64 };
    usp_range entry;
    *gap = (usp_range){offset - usp_min(offset, LONGEST_PADDING), 0};
    while (next_entry(file, gap->start, &entry) && entry.end > gap->start) {
        if (entry.end > offset) {
            gap->end = entry.start;
            return usp_range_holds(*gap, offset) && gap->end - gap->start < LONGEST_PADDING;
        }
        gap->start = entry.end;
    }
    return false;
}

/* The analyser finds no function in padding either, but only after reading all of a binary's code.
 */
static bool is_padding(const usp_symbol_file *file, uint64_t offset) {
    const usp_image *image = &file->file->image;
    usp_range gap;
    if (!usp_can_analyse(image) || !find_short_gap(file, offset, &gap))
        return false;
    const usp_lifter *lifter = usp_lifter_for(image->arch);
    void *decoder = lifter->open ? lifter->open(image->arch) : NULL;
    if (lifter->open && !decoder)
        return false;
    usp_span code = usp_image_bytes(image, image->base + gap.start, gap.end - gap.start);
    usp_instruction last = {.is_padding = code.size > 0};
    for (; code.size && last.is_padding; code = usp_span_from(code, last.length)) {
        last = (usp_instruction){.via = USP_ZERO};
        lifter->lift(decoder, code, 0, &last);
    }
    if (decoder)
        lifter->close(decoder);
    return last.is_padding;
}

bool usp_function_bounds(const usp_module_symbols *symbols, uint64_t offset, usp_range *bounds,
                         uint64_t *entry) {
    /* The binary, which comes last, knows best. */
    for (size_t i = symbols->file_count; i-- > 0;) {
        if (next_entry(symbols->files[i], offset, bounds) && usp_range_holds(*bounds, offset)) {
            *entry = first_part(&symbols->files[i]->file->image, bounds->start);
            return true;
        }
    }
    for (size_t i = 0; i < symbols->file_count; i++)
        if (symbols->files[i]->file == symbols->binary && is_padding(symbols->files[i], offset))
            return false;
    uint64_t base = symbols->binary ? symbols->binary->image.base : 0;
    if (!symbols->binary ||
        !usp_derived_function(&symbols->binary->analysis, base + offset, bounds))
        return false;
    *bounds = (usp_range){bounds->start - base, bounds->end - base};
    *entry = bounds->start;
    return true;
}
