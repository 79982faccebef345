/* Combining what debug information, symbol tables and bounds say about an address. */
#include "arch/linux_abi.h"
#include "symbols/symbolizer.h"
#include "symbols/thunks.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct {
    usp_symbol_file *file;
    const usp_table_entry *entry;
} table_hit;

static void set_name(usp_symbol *symbol, usp_symbol_file *file, const char *raw,
                     const char *plain) {
    if (!raw || !raw[0])
        return;
    const char *readable = usp_symbol_file_readable(file, raw);
    symbol->raw_name = raw;
    symbol->function = readable ? readable : plain ? plain : raw;
}

static bool is_swift(const char *name) {
    name += *name == '_';
    return name[0] == '$' && (name[1] == 's' || name[1] == 'S');
}

static bool is_mangled(const char *name) {
    return name[0] == '?' || strncmp(name, "_R", 2) == 0 || strncmp(name, "_Z", 2) == 0 ||
           is_swift(name);
}

static void name_by_entry(usp_symbol *symbol, table_hit hit, const char *plain) {
    const usp_table_entry *entry = hit.entry;
    /* A plain name is better only than one that stays mangled. */
    set_name(symbol, hit.file, entry->name, is_mangled(entry->name) ? plain : NULL);
    symbol->start = entry->function;
    symbol->flags |= (entry->is_thunk ? USP_SYMBOL_THUNK : 0U) |
                     (entry->is_ambiguous ? USP_SYMBOL_AMBIGUOUS : 0U);
}

/* The named entry that can be trusted furthest; else an unnamed one; else none. */
static table_hit search_tables(const usp_module_symbols *symbols, uint64_t offset) {
    table_hit best = {0};
    for (size_t i = 0; i < symbols->file_count; i++) {
        const usp_table_entry *entry = usp_table_at(&symbols->files[i]->table, offset);
        if (!entry)
            continue;
        bool is_better = !best.entry;
        if (best.entry &&
            (entry->extent == USP_EXTENT_EXACT) != (best.entry->extent == USP_EXTENT_EXACT))
            is_better = entry->extent == USP_EXTENT_EXACT;
        else if (best.entry)
            is_better = entry->code.start > best.entry->code.start ||
                        (entry->code.start == best.entry->code.start && !best.entry->name);
        if (is_better)
            best = (table_hit){symbols->files[i], entry};
    }
    return best;
}

static void name_by_offset(usp_module_symbols *symbols, uint64_t start, usp_symbol *symbol) {
    usp_mutex_lock(&symbols->lock);
    const char *name = usp_dict_pointer(&symbols->made_names, start);
    if (!name) {
        char text[24];
        (void)snprintf(text, sizeof text, "sub_%" PRIx64, start);
        if ((name = usp_arena_string(&symbols->arena, text)))
            usp_dict_put_pointer(&symbols->made_names, start, name);
    }
    usp_mutex_unlock(&symbols->lock);
    symbol->function = name;
    symbol->start = start;
    symbol->flags |= USP_SYMBOL_UNNAMED;
}

static bool name_import_thunk(const usp_module_symbols *symbols, uint64_t offset,
                              usp_symbol *symbol) {
    const usp_image *image = symbols->binary ? &symbols->binary->image : NULL;
    uint64_t start;
    const char *name = image && image->format == USP_FORMAT_PE
                           ? usp_import_thunk_at(image, image->base + offset, &start)
                           : NULL;
    for (size_t i = 0; name && i < symbols->file_count; i++) {
        if (symbols->files[i]->file == symbols->binary) {
            set_name(symbol, symbols->files[i], name, NULL);
            symbol->start = start - image->base;
            symbol->flags |= USP_SYMBOL_THUNK;
        }
    }
    return name != NULL;
}

/* Whether an entry without a size can be believed as far as `offset`, on the tables' word. */
static bool reaches(const usp_module_symbols *symbols, const usp_table_entry *entry,
                    uint64_t offset) {
    return entry->code.start == offset || usp_tables_join(symbols, entry->code.start, offset) ||
           (entry->extent == USP_EXTENT_UNTIL_NEXT &&
            usp_tables_are_silent(symbols, entry->code.start, offset));
}

static bool is_in_same_code(const usp_module_symbols *symbols, uint64_t start, uint64_t offset) {
    const usp_image *image = symbols->binary ? &symbols->binary->image : NULL;
    if (!image || !image->segment_count)
        return true;
    const usp_segment *segment = usp_image_segment(image, image->base + start);
    return segment && usp_range_holds(usp_image_code_in(image, segment), image->base + offset);
}

/* Whether the file knows of a function from `start` on that has ended by `offset`. */
static USP_NOINLINE bool knows_an_end(usp_symbol_file *file, uint64_t start, uint64_t offset) {
    const usp_table_entry *entry = usp_table_at(&file->table, start);
    if (usp_table_has_start_in(&file->table, start, offset) || (entry && entry->code.end <= offset))
        return true;
    usp_chain chain = {0};
    usp_symbol_file_locate(file, start, &chain);
    return chain.has_function;
}

/* For an offset that is in no function of known bounds: whether nothing that is known stands
 * between it and the public symbol before it. */
static bool may_reach(const usp_module_symbols *symbols, const usp_table_entry *entry,
                      uint64_t offset) {
    uint64_t start = entry->code.start;
    bool may = entry->extent == USP_EXTENT_PUBLIC && entry->name &&
               usp_tables_are_silent(symbols, start, offset) &&
               is_in_same_code(symbols, start, offset);
    for (size_t i = 0; may && i < symbols->file_count; i++)
        may = !knows_an_end(symbols->files[i], start, offset);
    return may;
}

static void name_without_debug_information(usp_module_symbols *symbols, table_hit hit,
                                           uint64_t offset, usp_symbol *symbol) {
    if (!hit.entry ||
        (hit.entry->extent != USP_EXTENT_EXACT && !reaches(symbols, hit.entry, offset))) {
        usp_range bounds;
        uint64_t entry;
        bool is_tabled = !usp_tables_are_silent(symbols, offset, offset);
        if (!is_tabled && name_import_thunk(symbols, offset, symbol))
            return;
        if (!usp_function_bounds(symbols, offset, &bounds, &entry)) {
            if (hit.entry && may_reach(symbols, hit.entry, offset)) {
                name_by_entry(symbol, hit, NULL);
                symbol->flags |= USP_SYMBOL_NEAREST;
            }
            return;
        }
        if (!hit.entry || hit.entry->code.start < bounds.start)
            hit = search_tables(symbols, entry);
        if (!hit.entry ||
            (hit.entry->code.start != entry && hit.entry->code.start < bounds.start)) {
            name_by_offset(symbols, entry, symbol);
            return;
        }
    }
    if (hit.entry->name)
        name_by_entry(symbol, hit, NULL);
    else
        name_by_offset(symbols, hit.entry->function, symbol);
}

/* Whether a mangled name could be another instance of the template that `plain` comes from. */
static bool shares_stem(const char *mangled, const char *plain) {
    char stem[128];
    int length = (int)usp_min(plain ? strcspn(plain, "<") : 0, 100);
    (void)snprintf(stem, sizeof stem, "%d%.*s", length, length, plain ? plain : "");
    return length && strstr(mangled, stem);
}

/* The linker's name goes before the compiler's: it is the one that callers know, and it tells a
 * function's clones apart. Of folded functions, though, the lines are those of the compiler's. */
static void name_function(usp_symbol_file *file, const usp_chain *chain, table_hit hit,
                          usp_symbol *symbol) {
    const usp_place *place = &chain->places[0];
    const usp_table_entry *entry = hit.entry;
    bool agrees = entry && entry->name &&
                  (entry->extent == USP_EXTENT_EXACT || entry->function == chain->start);
    if (agrees &&
        (!entry->is_ambiguous || !place->name || shares_stem(entry->name, place->plain_name))) {
        name_by_entry(symbol, hit, place->plain_name);
        return;
    }
    set_name(symbol, file, place->name, place->plain_name);
    symbol->start = chain->start;
    if (chain->is_ambiguous || (agrees && entry->is_ambiguous))
        symbol->flags |= USP_SYMBOL_AMBIGUOUS;
}

static usp_symbol position_of(const usp_chain *chain, size_t depth) {
    const usp_place *place = &chain->places[depth];
    if (!chain->wants_lines || depth >= chain->count)
        return (usp_symbol){0};
    return (usp_symbol){.file = place->file,
                        .line = place->line,
                        .column = place->column,
                        .discriminator = place->discriminator,
                        .start_line = place->start_line,
                        .line_offset = chain->line_offset};
}

/* Whether debug information could not change the name that an entry gives to its function. */
static bool settles_name(table_hit hit) {
    const usp_table_entry *entry = hit.entry;
    return entry && entry->name && entry->name[0] && entry->extent == USP_EXTENT_EXACT &&
           !entry->is_ambiguous &&
           (!is_mangled(entry->name) || usp_symbol_file_readable(hit.file, entry->name));
}

size_t usp_name_offset(usp_module_symbols *symbols, uint64_t offset, uint32_t flags,
                       usp_symbol *result, size_t capacity) {
    bool wants_lines = !(flags & USP_SYMBOLIZE_NO_LINES);
    const usp_module_info *info = &symbols->module->info;
    if (!capacity || offset >= info->length)
        return 0;
    if (info->format == USP_FORMAT_RUNTIME) {
        *result = (usp_symbol){.function = info->name, .raw_name = info->name};
        return info->name[0] != '\0';
    }
    usp_chain chain; /* Too large to clear for each address. */
    chain.wants_lines = wants_lines;
    chain.count = chain.line_offset = 0;
    chain.has_function = chain.is_ambiguous = false;
    usp_symbol_file *file = NULL;
    table_hit hit = search_tables(symbols, offset);
    bool wants_debug_name = flags & USP_SYMBOLIZE_DEBUG_NAMES;
    bool needs_chain = wants_lines || wants_debug_name || capacity > 1 || !settles_name(hit);
    for (size_t i = 0; needs_chain && i < symbols->file_count && !chain.count; i++)
        usp_symbol_file_locate(file = symbols->files[i], offset, &chain);

    size_t count = chain.count ? usp_clamp(chain.count, capacity) : 1;
    usp_symbol *function = &result[count - 1];
    *function = position_of(&chain, 0);
    if (chain.has_function)
        name_function(file, &chain, hit, function);
    /* A C++ function with internal linkage has only its bare name there. */
    if (chain.has_function && wants_debug_name && chain.places[0].name && function->raw_name &&
        (is_mangled(chain.places[0].name) || !is_mangled(function->raw_name)))
        set_name(function, file, chain.places[0].name, chain.places[0].plain_name);
    if (!function->function)
        name_without_debug_information(symbols, hit, offset, function);
    for (size_t depth = 1; depth < count; depth++) {
        usp_symbol *call = &result[count - 1 - depth];
        *call = position_of(&chain, depth);
        call->flags = USP_SYMBOL_INLINED;
        set_name(call, file, chain.places[depth].name, chain.places[depth].plain_name);
    }
    return chain.count || function->function ? count : 0;
}

static uint64_t offset_of(const usp_module *module, uint64_t address, uint32_t flags) {
    return address - (flags & USP_SYMBOLIZE_AFTER_CALL ? 1 : 0) - module->info.base;
}

/* Where instructions are longer, or the trampoline has no table, its code tells. */
static bool begins_trampoline(const usp_module_symbols *own, uint64_t offset) {
    const usp_image *image = own->binary ? &own->binary->image : NULL;
    usp_rule rule;
    return image && image->format == USP_FORMAT_ELF && image->arch && usp_has_link(image->arch) &&
           image->arch->linux_abi->trampoline(
               usp_image_bytes(image, image->base + offset, USP_LONGEST_TRAMPOLINE), &rule);
}

/* No call is one byte long. A return address just past the start of a function is that of a signal
 * trampoline, whose table begins a byte before its symbol for the sake of unwinders. */
static size_t name_address(usp_module_symbols *own, uint64_t address, uint32_t flags,
                           usp_symbol *symbols, size_t capacity) {
    usp_oom_mark mark = usp_mark_oom();
    uint64_t offset = offset_of(own->module, address, flags);
    size_t count = usp_name_offset(own, offset, flags, symbols, capacity);
    bool is_trampoline = count == 1 && flags & USP_SYMBOLIZE_AFTER_CALL &&
                         symbols->flags & USP_SYMBOL_UNNAMED && symbols->start == offset &&
                         usp_tables_join(own, offset, offset + 1);
    if (is_trampoline || (flags & USP_SYMBOLIZE_AFTER_CALL && begins_trampoline(own, offset + 1)))
        count = usp_name_offset(own, offset + 1, flags, symbols, capacity);
    return usp_symbols_are_whole(own, mark) ? count : 0;
}

size_t usp_symbolize(usp_symbolizer *symbolizer, usp_module *module, uint64_t address,
                     uint32_t flags, usp_symbol *symbols, size_t capacity) {
    usp_module_symbols *own = module ? usp_symbols_of(symbolizer, module) : NULL;
    return own ? name_address(own, address, flags, symbols, capacity) : 0;
}

void usp_symbolize_batch(usp_symbolizer *symbolizer, usp_module *module, const uint64_t *addresses,
                         size_t count, uint32_t flags, usp_symbols_fn visit, void *context) {
    usp_module_symbols *own = module && count ? usp_symbols_of(symbolizer, module) : NULL;
    usp_symbol symbols[USP_MAX_SYMBOLS];
    for (size_t i = 0; i < count; i++) {
        size_t found =
            own ? name_address(own, addresses[i], flags, symbols, USP_COUNT(symbols)) : 0;
        visit(context, i, symbols, found);
    }
}

static bool has_name(const usp_symbol *symbols, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(symbols[i].raw_name, name) == 0)
            return true;
    return false;
}

size_t usp_symbolize_aliases(usp_symbolizer *symbolizer, usp_module *module, uint64_t start,
                             usp_symbol *symbols, size_t capacity) {
    const usp_module_symbols *own = module ? usp_symbols_of(symbolizer, module) : NULL;
    size_t count = 0;
    for (size_t i = 0; own && i < own->file_count; i++) {
        usp_interval_search search = usp_intervals_at(&own->files[i]->table.entries, start);
        const usp_table_entry *entry;
        while (count < capacity && (entry = usp_intervals_next(&search))) {
            if (entry->function != start || !entry->name || has_name(symbols, count, entry->name))
                continue;
            symbols[count] = (usp_symbol){.start = start};
            set_name(&symbols[count++], own->files[i], entry->name, NULL);
        }
    }
    return count;
}

usp_status usp_symbolize_name(usp_symbolizer *symbolizer, usp_module *module, const char *name,
                              uint64_t *start) {
    const usp_module_symbols *own = module ? usp_symbols_of(symbolizer, module) : NULL;
    for (size_t i = 0; own && i < own->file_count; i++) {
        const usp_table_entry *entry = usp_symbol_file_named(own->files[i], name);
        if (entry) {
            *start = entry->function;
            return USP_OK;
        }
    }
    return USP_ERROR_NOT_FOUND;
}
