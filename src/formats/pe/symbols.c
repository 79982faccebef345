/* What a PE image says about its functions: exports, imports, COFF symbols and guard tables. */
#include "formats/pe/pe.h"

#include "base/alloc.h"

static const char *string_at(const usp_image *image, uint32_t rva) {
    return usp_file_string(image->storage, usp_image_stored(image, image->base + rva), 0);
}

static bool is_code(const usp_image *image, uint32_t rva) {
    const usp_segment *segment = usp_image_segment(image, image->base + rva);
    return segment && segment->is_code;
}

static usp_span array_at(const usp_image *image, uint32_t rva, uint64_t count, size_t item_size) {
    size_t room = usp_image_stored(image, image->base + rva).size / item_size;
    return usp_pe_bytes(image, rva, usp_min(count, room) * item_size);
}

/* An item of an array that only its content ends; empty unless it is whole. */
static usp_span item_at(const usp_image *image, uint32_t rva, uint64_t offset, size_t item_size) {
    usp_span stored = usp_image_stored(image, image->base + rva);
    usp_span item = usp_file_load_part(image->storage, stored, offset, item_size);
    return item.size == item_size ? item : (usp_span){0};
}

typedef struct {
    const usp_image *image;
    usp_span addresses;
    usp_pe_symbol_fn visit;
    void *context;
} exports;

static void visit_export(const exports *all, size_t index, const char *name) {
    uint32_t rva = usp_load32(all->addresses.data + 4 * index);
    usp_pe_directory directory = usp_image_pe(all->image)->directories[USP_PE_EXPORTS];
    bool is_forwarded = rva - directory.rva < directory.size;
    if (rva && !is_forwarded)
        all->visit(all->context, &(usp_pe_symbol){rva, name, is_code(all->image, rva), true});
}

void usp_pe_each_export(const usp_image *image, usp_pe_symbol_fn visit, void *context) {
    usp_span header = usp_pe_directory_bytes(image, USP_PE_EXPORTS);
    if (header.size < 40)
        return;
    uint32_t name_count = usp_load32(header.data + 24);
    exports all = {image,
                   array_at(image, usp_load32(header.data + 28), usp_load32(header.data + 20), 4),
                   visit, context};
    usp_span names = array_at(image, usp_load32(header.data + 32), name_count, 4);
    usp_span indexes = array_at(image, usp_load32(header.data + 36), name_count, 2);
    size_t count = all.addresses.size / 4;
    bool *is_named = usp_alloc(count, sizeof *is_named);
    for (size_t i = 0; i < names.size / 4 && i < indexes.size / 2; i++) {
        size_t index = usp_load16(indexes.data + 2 * i);
        const char *name = string_at(image, usp_load32(names.data + 4 * i));
        if (index >= count || !name)
            continue;
        visit_export(&all, index, name);
        if (is_named)
            is_named[index] = true;
    }
    for (size_t index = 0; is_named && index < count; index++)
        if (!is_named[index])
            visit_export(&all, index, NULL);
    usp_free(is_named);
}

void usp_pe_each_coff_symbol(const usp_image *image, usp_pe_symbol_fn visit, void *context) {
    enum { SYMBOL_SIZE = 18, CLASS_EXTERNAL = 2, CLASS_STATIC = 3, TYPE_FUNCTION = 0x20 };
    const usp_pe *pe = usp_image_pe(image);
    usp_span symbols = usp_file_load(image->storage, pe->coff_symbols);
    usp_span strings = usp_file_load(image->storage, pe->coff_strings);
    for (size_t at = 0; usp_span_holds(symbols, at, SYMBOL_SIZE);) {
        const uint8_t *entry = symbols.data + at;
        at += SYMBOL_SIZE * (1 + (size_t)entry[17]);
        size_t number = usp_load16(entry + 12);
        bool is_global = entry[16] == CLASS_EXTERNAL;
        if (!number || number > pe->section_count || (!is_global && entry[16] != CLASS_STATIC))
            continue;
        const usp_pe_section *section = &pe->sections[number - 1];
        uint32_t offset = usp_load32(entry + 8);
        char short_name[9] = {0};
        memcpy(short_name, entry, 8);
        const char *name =
            usp_load32(entry) ? short_name : usp_span_string(strings, usp_load32(entry + 4));
        bool is_label = section->is_code && !is_global && usp_load16(entry + 14) != TYPE_FUNCTION;
        if (name && *name && *name != '.' && !is_label && offset < section->size)
            visit(context,
                  &(usp_pe_symbol){section->rva + offset, name, section->is_code, is_global});
    }
}

typedef struct {
    const usp_image *image;
    void (*visit)(void *context, uint64_t address, const char *name);
    void *context;
} function_visitor;

static void visit_function(const function_visitor *visitor, uint32_t rva, const char *name) {
    if (is_code(visitor->image, rva))
        visitor->visit(visitor->context, visitor->image->base + rva, name);
}

static void visit_symbol(void *visitor, const usp_pe_symbol *symbol) {
    visit_function(visitor, symbol->rva, symbol->name);
}

/* The load configuration has an address and a count at `offset`, for an array of RVAs. */
static void visit_listed(const function_visitor *visitor, usp_span config, size_t offset,
                         size_t stride) {
    const usp_image *image = visitor->image;
    usp_reader reader = usp_reader_at(config, offset);
    uint64_t address = usp_read_word(&reader, image->arch->word_size);
    uint64_t count = usp_read_word(&reader, image->arch->word_size);
    usp_span list = array_at(image, (uint32_t)(address - image->base), count, stride);
    for (size_t at = 0; at < list.size; at += stride)
        visit_function(visitor, usp_load32(list.data + at), NULL);
}

static void visit_guarded(const function_visitor *visitor) {
    enum { SAFE_HANDLERS_32 = 64, GUARD_TABLE_32 = 80, GUARD_TABLE_64 = 128 };
    const usp_image *image = visitor->image;
    /* The structure's own size counts: the directory's is fixed at 64 for old systems. */
    uint32_t rva = usp_image_pe(image)->directories[USP_PE_LOAD_CONFIG].rva;
    usp_reader header = {.span = usp_pe_bytes(image, rva, 4)};
    usp_span config = usp_pe_bytes(image, rva, usp_read32(&header));
    size_t word_size = image->arch->word_size;
    size_t table = word_size == 8 ? GUARD_TABLE_64 : GUARD_TABLE_32;
    usp_reader flags = usp_reader_at(config, table + 2 * word_size);
    visit_listed(visitor, config, table, 4 + (usp_read32(&flags) >> 28));
    if (word_size == 4)
        visit_listed(visitor, config, SAFE_HANDLERS_32, 4);
}

void usp_pe_each_function(const usp_image *image,
                          void (*visit)(void *context, uint64_t address, const char *name),
                          void *context) {
    function_visitor visitor = {image, visit, context};
    visit_function(&visitor, usp_image_pe(image)->entry, NULL);
    usp_pe_each_export(image, visit_symbol, &visitor);
    usp_pe_each_coff_symbol(image, visit_symbol, &visitor);
    visit_guarded(&visitor);
}

/* The layout of one kind of import descriptor. */
typedef struct {
    usp_pe_directory_kind directory;
    size_t size, slots_offset, names_offset;
} import_layout;

static const char *find_import(const usp_image *image, const import_layout *layout, uint32_t slot) {
    uint32_t rva = usp_image_pe(image)->directories[layout->directory].rva;
    uint32_t nearest = 0, names = 0;
    usp_span descriptor;
    for (size_t at = 0; (descriptor = item_at(image, rva, at, layout->size)).size;
         at += layout->size) {
        uint32_t slots = usp_load32(descriptor.data + layout->slots_offset);
        if (!slots)
            break;
        if (slots <= slot && slots > nearest) {
            nearest = slots;
            names = usp_load32(descriptor.data + layout->names_offset);
        }
    }
    unsigned word_size = image->arch->word_size;
    if (!nearest || (slot - nearest) % word_size)
        return NULL;
    /* Some linkers leave the names in the slots alone, where the loader overwrites them. */
    usp_reader reader = {
        .span = usp_pe_bytes(image, names ? names : nearest, (uint64_t)slot - nearest + word_size)};
    uint64_t entry = usp_read_word(&reader, word_size);
    while (entry && reader.offset <= slot - nearest)
        entry = usp_read_word(&reader, word_size);
    bool has_name = entry && entry < INT32_MAX;
    return has_name ? string_at(image, (uint32_t)entry + 2) : NULL;
}

const char *usp_pe_import_at(const usp_image *image, uint64_t slot) {
    static const import_layout layouts[] = {{USP_PE_IMPORTS, 20, 16, 0},
                                            {USP_PE_DELAY_IMPORTS, 32, 12, 16}};
    const char *name = NULL;
    for (size_t i = 0; !name && i < USP_COUNT(layouts) && slot - image->base < image->size; i++)
        name = find_import(image, &layouts[i], (uint32_t)(slot - image->base));
    return name;
}
