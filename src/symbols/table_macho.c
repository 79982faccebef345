#include "formats/macho/macho.h"
#include "symbols/table.h"

typedef struct {
    usp_symbol_table *table;
    const usp_image *image;
    usp_extent extent;
} collector;

static void add(const collector *into, uint64_t address, const char *name) {
    const usp_segment *section = usp_image_segment(into->image, address);
    uint64_t base = into->image->base;
    if (section && section->is_code)
        usp_table_add(
            into->table,
            (usp_table_entry){.code = {address - base, section->address + section->size - base, 0},
                              .name = name,
                              .extent = (uint8_t)into->extent});
}

static void add_start(void *context, uint64_t address, const char *name) {
    add(context, address, name);
}

static void add_symbol(void *context, const usp_macho_symbol *symbol) {
    const collector *into = context;
    if (!symbol->is_code)
        return;
    into->table->has_internal_names |= !symbol->is_global;
    add(into, symbol->address, symbol->name);
}

static void add_stub(void *context, usp_range stub, const char *name) {
    const collector *into = context;
    uint64_t base = into->image->base;
    usp_table_add_thunk(into->table, (usp_range){stub.start - base, stub.end - base}, name,
                        "@stub");
}

void usp_table_add_macho(usp_symbol_table *table, const usp_image *image) {
    const usp_macho *macho = usp_image_macho(image);
    /* The list of function starts survives stripping, and a dSYM has every name. */
    bool is_complete = macho->function_starts.size || macho->is_dsym;
    collector into = {table, image, is_complete ? USP_EXTENT_UNTIL_NEXT : USP_EXTENT_UNKNOWN};
    table->may_be_folded = true;
    usp_macho_each_start(image, add_start, &into);
    usp_macho_each_symbol(image, add_symbol, &into);
    usp_macho_each_stub(image, add_stub, &into);
}
