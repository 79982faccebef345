/* Where functions begin and end when no symbol says. Addresses are offsets. */
#include "analysis/analysis.h"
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

bool usp_function_bounds(const usp_module_symbols *symbols, uint64_t offset, usp_range *bounds,
                         uint64_t *entry) {
    /* The binary, which comes last, knows best. */
    for (size_t i = symbols->file_count; i-- > 0;) {
        if (next_entry(symbols->files[i], offset, bounds) && usp_range_holds(*bounds, offset)) {
            *entry = first_part(&symbols->files[i]->file->image, bounds->start);
            return true;
        }
    }
    uint64_t base = symbols->binary ? symbols->binary->image.base : 0;
    if (!symbols->binary ||
        !usp_derived_function(&symbols->binary->analysis, base + offset, bounds))
        return false;
    *bounds = (usp_range){bounds->start - base, bounds->end - base};
    *entry = bounds->start;
    return true;
}
