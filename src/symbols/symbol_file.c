#include "symbols/symbol_file.h"

#include "base/out_of_memory.h"
#include "formats/breakpad/breakpad.h"
#include "formats/pdb/pdb.h"
#include "symbols/demangle/demangle.h"
#include "symbols/dwarf/sections.h"

usp_symbol_file *usp_symbol_file_create(usp_image_file *file) {
    usp_symbol_file *symbols = usp_alloc(1, sizeof *symbols);
    if (symbols)
        symbols->file = usp_image_file_retain(file);
    return symbols;
}

void usp_symbol_file_destroy(usp_symbol_file *symbols) {
    if (!symbols)
        return;
    if (symbols->reader.kind)
        symbols->reader.kind->destroy(symbols->reader.state);
    usp_table_free(&symbols->table);
    usp_dict_free(&symbols->readable_names);
    usp_arena_free(&symbols->arena);
    usp_image_file_release(symbols->file);
    usp_free(symbols);
}

static void fill_table(usp_symbol_file *symbols) {
    const usp_image *image = &symbols->file->image;
    symbols->table.room = usp_clamp(4 * (uint64_t)image->file.size + (16 << 20), SIZE_MAX);
    if (usp_image_is_pdb(image))
        usp_open_pdb(symbols->file, &symbols->reader, &symbols->table);
    else if (usp_is_breakpad(image->file))
        usp_open_breakpad(symbols->file, &symbols->reader, &symbols->table);
    else if (!image->details) /* A runtime's function table is an image without a container. */
        return;
    else if (image->format == USP_FORMAT_ELF)
        usp_table_add_elf(&symbols->table, image);
    else if (image->format == USP_FORMAT_PE)
        usp_table_add_pe(&symbols->table, image);
    else if (image->format == USP_FORMAT_MACHO)
        usp_table_add_macho(&symbols->table, image);
}

static usp_symbol_source source_of(const usp_symbol_file *symbols) {
    if (symbols->reader.kind)
        return symbols->reader.source;
    if (symbols->table.has_internal_names)
        return USP_SYMBOLS_TABLE;
    for (size_t i = 0; i < symbols->table.entries.count; i++)
        if (symbols->table.entries.items[i].name && !symbols->table.entries.items[i].is_thunk)
            return USP_SYMBOLS_EXPORTS;
    return USP_SYMBOLS_NONE;
}

static void load(usp_symbol_file *symbols, const char *binary_path, usp_provider provider) {
    usp_oom_mark mark = usp_mark_oom();
    const usp_image *image = &symbols->file->image;
    fill_table(symbols);
    /* A missing entry's code would take its neighbour's name. */
    if (usp_oom_since(mark) || usp_file_problem(image->storage))
        symbols->table.entries.count = 0;
    else if (!usp_image_is_pdb(image) && !usp_is_breakpad(image->file) && image->details &&
             usp_has_dwarf(image))
        usp_open_dwarf(symbols->file, binary_path, provider, &symbols->reader, &symbols->problem);
    if (!usp_oom_since(mark) && !usp_file_problem(image->storage))
        usp_open_go(symbols->file, &symbols->reader, &symbols->table);
    usp_table_finish(&symbols->table);
    symbols->source = source_of(symbols);
    atomic_store(&symbols->is_spoiled, usp_oom_since(mark));
}

void usp_symbol_file_load(usp_symbol_file *symbols, const char *binary_path,
                          usp_provider provider) {
    usp_mutex_lock(&symbols->lock);
    if (!symbols->is_loaded)
        load(symbols, binary_path, provider);
    symbols->is_loaded = true;
    usp_mutex_unlock(&symbols->lock);
}

/* A reader parses as it is asked, and keeps what it has parsed, however incomplete. */
static bool is_still_whole(usp_symbol_file *symbols, usp_oom_mark mark) {
    if (usp_oom_since(mark))
        atomic_store(&symbols->is_spoiled, true);
    return !atomic_load(&symbols->is_spoiled) && !usp_file_problem(symbols->file->image.storage);
}

void usp_symbol_file_locate(usp_symbol_file *symbols, uint64_t offset, usp_chain *chain) {
    if (!symbols->reader.kind)
        return;
    usp_oom_mark mark = usp_mark_oom();
    usp_mutex_lock(&symbols->lock);
    if (!atomic_load(&symbols->is_spoiled))
        symbols->reader.kind->locate(symbols->reader.state, offset, chain);
    if (!is_still_whole(symbols, mark)) {
        chain->count = 0;
        chain->has_function = false;
    }
    usp_mutex_unlock(&symbols->lock);
}

const usp_call_sites *usp_symbol_file_call_sites(usp_symbol_file *symbols, uint64_t offset) {
    if (!symbols->reader.kind || !symbols->reader.kind->call_sites)
        return NULL;
    usp_oom_mark mark = usp_mark_oom();
    usp_mutex_lock(&symbols->lock);
    const usp_call_sites *sites =
        atomic_load(&symbols->is_spoiled)
            ? NULL
            : symbols->reader.kind->call_sites(symbols->reader.state, offset);
    bool is_whole = is_still_whole(symbols, mark);
    usp_mutex_unlock(&symbols->lock);
    return is_whole ? sites : NULL;
}

const usp_table_entry *usp_symbol_file_named(usp_symbol_file *symbols, const char *name) {
    usp_mutex_lock(&symbols->lock);
    const usp_table_entry *entry = usp_table_named(&symbols->table, name);
    usp_mutex_unlock(&symbols->lock);
    return entry;
}

const char *usp_symbol_file_readable(usp_symbol_file *symbols, const char *name) {
    if (!usp_may_be_mangled(name))
        return NULL;
    usp_mutex_lock(&symbols->lock);
    const char *readable = usp_dict_pointer(&symbols->readable_names, (uintptr_t)name);
    if (!readable) {
        usp_oom_mark mark = usp_mark_oom();
        char *made = usp_demangled(name);
        readable = made ? usp_arena_string(&symbols->arena, made) : name;
        usp_free(made);
        if (!usp_oom_since(mark))
            usp_dict_put_pointer(&symbols->readable_names, (uintptr_t)name, readable);
    }
    usp_mutex_unlock(&symbols->lock);
    return readable == name ? NULL : readable;
}

const usp_error *usp_symbol_file_problem(usp_symbol_file *symbols) {
    const usp_error *lost = usp_file_problem(&symbols->file->file);
    if (lost)
        return lost;
    if (symbols->problem.status != USP_OK)
        return &symbols->problem;
    if (!symbols->reader.kind || !symbols->reader.kind->problem)
        return NULL;
    usp_mutex_lock(&symbols->lock);
    const usp_error *problem = symbols->reader.kind->problem(symbols->reader.state);
    usp_mutex_unlock(&symbols->lock);
    return problem;
}
