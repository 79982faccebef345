#include "formats/pe/pe.h"
#include "symbols/table.h"

typedef struct {
    usp_symbol_table *table;
    const usp_image *image;
    bool is_export;
} collector;

static void add_symbol(void *context, const usp_pe_symbol *symbol) {
    const collector *into = context;
    const usp_segment *segment = usp_image_segment(into->image, into->image->base + symbol->rva);
    if (!symbol->is_code || !segment)
        return;
    const char *name =
        symbol->name ? usp_table_copy(into->table, symbol->name, strlen(symbol->name), "") : NULL;
    /* Exports have lost their underscore already, unless they still end as "_Sleep@4" does. */
    if (!into->is_export || (name && strchr(name, '@')))
        name = usp_table_undecorate(into->table, name);
    into->table->has_internal_names |= !into->is_export;
    usp_table_add(
        into->table,
        (usp_table_entry){
            .code = {symbol->rva, segment->address + segment->size - into->image->base, 0},
            .name = name,
            .extent = into->is_export ? USP_EXTENT_UNKNOWN : USP_EXTENT_UNTIL_NEXT});
}

void usp_table_add_pe(usp_symbol_table *table, const usp_image *image) {
    table->has_x86_decoration = image->arch->cpu == USP_CPU_X86;
    usp_pe_each_export(image, add_symbol, &(collector){table, image, true});
    usp_pe_each_coff_symbol(image, add_symbol, &(collector){table, image, false});
    /* Only MinGW's linker writes COFF symbols, and it does not fold. */
    table->may_be_folded = !table->has_internal_names;
}
