/* What a Mach-O image says about its functions: symbols, stubs and function starts. */
#include "formats/macho/macho.h"

enum { SYMBOL_SIZE = 16, POINTERS = 6, LAZY_POINTERS = 7, STUBS = 8 };

static const char *name_of(const usp_macho *macho, const uint8_t *symbol) {
    const char *name = usp_span_string(macho->strings, usp_load32(symbol));
    return name && *name == '_' ? name + 1 : name;
}

void usp_macho_each_symbol(const usp_image *image,
                           void (*visit)(void *context, const usp_macho_symbol *symbol),
                           void *context) {
    enum { DEBUGGER_AND_TYPE = 0xee, IN_SECTION = 0x0e, EXTERNAL = 1 };
    const usp_macho *macho = usp_image_macho(image);
    for (size_t at = 0; macho->symbols.size - at >= SYMBOL_SIZE; at += SYMBOL_SIZE) {
        const uint8_t *entry = macho->symbols.data + at;
        if ((entry[4] & DEBUGGER_AND_TYPE) != IN_SECTION || !entry[5] ||
            entry[5] > macho->section_count)
            continue;
        const usp_macho_section *section = &macho->sections[entry[5] - 1];
        usp_macho_symbol symbol = {usp_load64(entry + 8), name_of(macho, entry), section->is_code,
                                   entry[4] & EXTERNAL};
        if (symbol.name && *symbol.name && strncmp(symbol.name, "ltmp", 4) != 0 &&
            symbol.address - section->address < section->size)
            visit(context, &symbol);
    }
}

/* The symbol behind a section's stub or pointer number `index`, or NULL. */
static const char *indirect_name(const usp_macho *macho, const usp_macho_section *section,
                                 uint64_t index) {
    usp_reader reader =
        usp_reader_at(macho->indirect_symbols, 4 * (section->first_indirect + index));
    uint64_t offset = (uint64_t)usp_read32(&reader) * SYMBOL_SIZE;
    if (reader.problem || !usp_span_holds(macho->symbols, offset, SYMBOL_SIZE))
        return NULL;
    return name_of(macho, macho->symbols.data + offset);
}

void usp_macho_each_stub(const usp_image *image,
                         void (*visit)(void *context, usp_range stub, const char *name),
                         void *context) {
    const usp_macho *macho = usp_image_macho(image);
    size_t budget = macho->indirect_symbols.size / 4;
    for (size_t i = 0; i < macho->section_count; i++) {
        const usp_macho_section *section = &macho->sections[i];
        if ((section->flags & 0xff) != STUBS || !section->stub_size)
            continue;
        for (uint64_t n = 0; budget && n < section->size / section->stub_size; n++, budget--) {
            uint64_t start = section->address + n * section->stub_size;
            const char *name = indirect_name(macho, section, n);
            if (name)
                visit(context, (usp_range){start, start + section->stub_size}, name);
        }
    }
}

const char *usp_macho_import_at(const usp_image *image, uint64_t slot) {
    const usp_macho *macho = usp_image_macho(image);
    for (size_t i = 0; i < macho->section_count; i++) {
        const usp_macho_section *section = &macho->sections[i];
        uint32_t type = section->flags & 0xff;
        if ((type == POINTERS || type == LAZY_POINTERS) && slot - section->address < section->size)
            return indirect_name(macho, section, (slot - section->address) / 8);
    }
    return NULL;
}

typedef struct {
    void (*visit)(void *context, uint64_t address, const char *name);
    void *context;
} function_visitor;

static void visit_symbol(void *context, const usp_macho_symbol *symbol) {
    const function_visitor *visitor = context;
    if (symbol->is_code)
        visitor->visit(visitor->context, symbol->address, symbol->name);
}

static void visit_stub(void *context, usp_range stub, const char *name) {
    const function_visitor *visitor = context;
    visitor->visit(visitor->context, stub.start, name);
}

void usp_macho_each_start(const usp_image *image,
                          void (*visit)(void *context, uint64_t address, const char *name),
                          void *context) {
    usp_reader reader = {.span = usp_image_macho(image)->function_starts};
    for (uint64_t address = image->base, step; (step = usp_read_uleb(&reader));) {
        address += step;
        visit(context, address, NULL);
    }
}

void usp_macho_each_function(const usp_image *image,
                             void (*visit)(void *context, uint64_t address, const char *name),
                             void *context) {
    function_visitor visitor = {visit, context};
    usp_macho_each_start(image, visit, context);
    usp_macho_each_symbol(image, visit_symbol, &visitor);
    usp_macho_each_stub(image, visit_stub, &visitor);
}
