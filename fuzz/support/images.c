#include "harness.h"
#include "symbols/symbolizer.h"

usp_module *open_image(usp_span bytes) {
    usp_image_file *file;
    usp_error error;
    if (!succeeded(usp_image_file_from_bytes("input", bytes, false, 0, &file, &error), &error))
        return NULL;
    usp_module_info info = {.base = MEMORY, .length = UINT32_MAX - MEMORY};
    usp_module *module = usp_module_create(&info, file, false);
    usp_image_file_release(file);
    return module;
}

typedef struct {
    address_list *rows;
    uint64_t end;
} listing;

static int32_t take_row(void *context, const usp_rule_row *row) {
    listing *list = context;
    REQUIRE(list->end <= row->start && row->start < row->end);
    REQUIRE((*row->rule != 0) != (*row->problem != 0));
    list->end = row->end;
    list->rows->items[list->rows->count++] = row->start + list->rows->count % 2;
    return list->rows->count == USP_COUNT(list->rows->items);
}

void list_rules(usp_module *module, uint32_t flags, address_list *rows) {
    usp_error error;
    listing list = {rows, 0};
    rows->count = 0;
    succeeded(usp_module_each_rule(module, 0, UINT64_MAX, flags, take_row, &list, &error), &error);
}

static void touch_symbols(const usp_symbol *symbols, size_t count) {
    for (size_t i = 0; i < count; i++) {
        touch(symbols[i].function);
        touch(symbols[i].raw_name);
        touch(symbols[i].file);
    }
}

static void name_function(usp_symbolizer *symbolizer, usp_module *module, uint64_t offset) {
    enum { FEW = 4 };
    usp_symbol symbols[FEW];
    touch_symbols(symbols, usp_symbolize_aliases(symbolizer, module, offset, symbols, FEW));
    for (uint64_t at = 0; at < 60; at += 5 + at / 2) {
        uint64_t address = MEMORY + offset + at;
        size_t count = usp_symbolize(symbolizer, module, address, at % 2, symbols, FEW);
        REQUIRE(count <= FEW);
        touch_symbols(symbols, count);
    }
}

/* Asks at the return addresses of the function's own calls, the only ones that lead anywhere. */
static void name_tail_calls(usp_symbolizer *symbolizer, usp_module *module, usp_symbol_file *file,
                            uint64_t caller, uint64_t callee) {
    enum { FEW = 4 };
    usp_symbol symbols[FEW];
    const usp_call_sites *sites = usp_symbol_file_call_sites(file, caller);
    for (size_t i = 0; sites && i < usp_min(sites->count, FEW); i++) {
        uint64_t from = MEMORY + sites->items[i].return_address;
        touch_symbols(symbols, usp_symbolize_tail_calls(symbolizer, module, MEMORY + callee, 0,
                                                        module, from, symbols, FEW));
    }
}

void list_names(usp_module *module, usp_provider_fn provider, void *context) {
    enum { MOST_FUNCTIONS = 12 };
    usp_symbolizer_options options = {sizeof options, 0, provider, context};
    usp_symbolizer *symbolizer;
    REQUIRE(usp_symbolizer_create(&options, &symbolizer, NULL) == USP_OK);
    const usp_module_symbols *symbols = usp_symbols_of(symbolizer, module);
    usp_symbol_file *file = symbols->file_count ? symbols->files[0] : NULL;
    size_t count = file ? usp_clamp(file->table.entries.count, MOST_FUNCTIONS) : 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t start = file->table.entries.items[i].code.start;
        name_function(symbolizer, module, start);
        name_tail_calls(symbolizer, module, file, start, file->table.entries.items[0].code.start);
    }
    usp_symbols_info info = {.size = sizeof info};
    usp_symbolizer_describe(symbolizer, module, &info);
    REQUIRE((info.status == USP_OK) == !*info.problem);
    usp_symbolizer_destroy(symbolizer);
}
