/* Choosing each module's files, and sharing them among modules. */
#include "symbols/symbolizer.h"

#include "base/blocking.h"
#include "base/import.h"
#include "base/sized.h"
#include "base/text.h"
#include "formats/elf/fingerprint.h"
#include "symbols/debug_file.h"

#include <stdlib.h>

USP_LINKS_BLOCKING_PARTS;

usp_status usp_symbolizer_create(const usp_symbolizer_options *options, usp_symbolizer **symbolizer,
                                 usp_error *error) {
    usp_symbolizer_options chosen;
    *symbolizer = NULL;
    usp_status status =
        USP_SIZED_READ(usp_symbolizer_options, provider_context, &chosen, options, error);
    if (status != USP_OK)
        return status;
    usp_import_all();
    usp_symbolizer *made = usp_alloc(1, sizeof *made);
    if (!made || (!chosen.provider && usp_finder_create(NULL, &made->own_finder, NULL) != USP_OK)) {
        usp_free(made);
        return usp_fail_no_memory(error);
    }
    made->provider = chosen.provider ? (usp_provider){chosen.provider, chosen.provider_context}
                                     : (usp_provider){usp_finder_provide, made->own_finder};
    *symbolizer = made;
    return USP_OK;
}

/* The bytes of any other image belong to a dump, a process or the embedder. */
static bool can_outlive_module(const usp_image_file *file) {
    return file->file.bytes.size > 0;
}

static int compare_by_last_use(const void *left, const void *right) {
    const usp_symbol_file *a = *(usp_symbol_file *const *)left;
    const usp_symbol_file *b = *(usp_symbol_file *const *)right;
    return (a->last_use < b->last_use) - (a->last_use > b->last_use);
}

void usp_symbolizer_trim(usp_symbolizer *symbolizer, uint32_t keep) {
    usp_symbol_file **files = symbolizer->files.items;
    size_t kept = 0;
    if (files)
        qsort(files, symbolizer->files.count, sizeof(usp_symbol_file *), compare_by_last_use);
    for (size_t i = 0; files && i < symbolizer->files.count; i++) {
        if (kept < keep && can_outlive_module(files[i]->file) &&
            !atomic_load(&files[i]->is_spoiled) && !usp_file_problem(&files[i]->file->file))
            files[kept++] = files[i];
        else
            usp_symbol_file_destroy(files[i]);
    }
    symbolizer->files.count = kept;
    for (size_t i = 0; i < symbolizer->modules.capacity; i++) {
        usp_module_symbols *symbols = (void *)symbolizer->modules.slots[i].value;
        if (!symbols)
            continue;
        usp_module_release(symbols->module);
        usp_dict_free(&symbols->made_names);
        usp_arena_free(&symbols->arena);
        usp_free(symbols);
    }
    usp_dict_free(&symbolizer->modules);
    atomic_store(&symbolizer->ran_short, false);
}

void usp_symbolizer_destroy(usp_symbolizer *symbolizer) {
    if (!symbolizer)
        return;
    usp_symbolizer_trim(symbolizer, 0);
    usp_free(symbolizer->files.items);
    usp_finder_destroy(symbolizer->own_finder);
    usp_free(symbolizer);
}

/* Two files of one build and size are copies, wherever they lie, unless they differ in the names of
 * local functions, which GNU ld leaves out of the build id. But `a` may have been kept from long
 * ago, and been overwritten since. */
static bool is_same_file(const usp_image_file *a, const usp_image_file *b) {
    return a == b || (can_outlive_module(a) && a->image.debug_id[0] &&
                      a->image.file.size == b->image.file.size &&
                      strcmp(a->image.debug_id, b->image.debug_id) == 0 &&
                      strcmp(a->image.code_id, b->image.code_id) == 0 &&
                      (!a->file.pager || b->file.pager) && usp_file_is_intact(&a->file, a->path) &&
                      usp_fingerprint_symbols(&a->image) == usp_fingerprint_symbols(&b->image));
}

static usp_symbol_file *share(usp_symbolizer *symbolizer, usp_image_file *file) {
    usp_mutex_lock(&symbolizer->lock);
    usp_symbol_file *shared = NULL;
    for (size_t i = 0; i < symbolizer->files.count && !shared; i++)
        if (is_same_file(symbolizer->files.items[i]->file, file))
            shared = symbolizer->files.items[i];
    if (!shared && usp_vector_reserve(&symbolizer->files, 1) &&
        (shared = usp_symbol_file_create(file)))
        symbolizer->files.items[symbolizer->files.count++] = shared;
    if (shared)
        shared->last_use = ++symbolizer->clock;
    usp_mutex_unlock(&symbolizer->lock);
    return shared;
}

static int gravity(usp_status status) {
    if (status == USP_OK || status == USP_ERROR_NOT_FOUND)
        return status != USP_OK;
    return status == USP_ERROR_MISMATCH ? 3 : 2;
}

/* Keeps the most telling problem. */
static void note(usp_module_symbols *symbols, const usp_error *error) {
    if (gravity(error->status) <= gravity(symbols->status))
        return;
    symbols->status = error->status;
    symbols->problem = usp_arena_string(&symbols->arena, error->message);
}

/* Takes over the reference to `file`. */
static usp_symbol_file *add_file(usp_symbolizer *symbolizer, usp_module_symbols *symbols,
                                 usp_image_file *file) {
    usp_symbol_file *shared = share(symbolizer, file);
    const char *binary_path = symbols->binary ? symbols->binary->path : "";
    if (shared) {
        usp_symbol_file_load(shared, binary_path[0] ? binary_path : file->path,
                             symbolizer->provider);
        size_t at = symbols->file_count++;
        for (; at > 0 && symbols->files[at - 1]->source <= shared->source; at--)
            symbols->files[at] = symbols->files[at - 1];
        symbols->files[at] = shared;
    }
    usp_image_file_release(file);
    return shared;
}

/* Go's table leaves out the program's C code. */
static bool has_lines(const usp_module_symbols *symbols) {
    size_t best = symbols->file_count && symbols->files[0]->source == USP_SYMBOLS_GO;
    return best < symbols->file_count && symbols->files[best]->source >= USP_SYMBOLS_BREAKPAD;
}

static bool has_own_provider(usp_module *module, usp_provider provider) {
    usp_mutex_lock(&module->loading);
    bool is_same = module->provider.provide == provider.provide &&
                   module->provider.context == provider.context;
    usp_mutex_unlock(&module->loading);
    return is_same;
}

static bool is_whole_file(const usp_image_file *file) {
    return file && file->image.file.size;
}

/* The binary of one of this process's modules that has not looked for its own. */
static usp_image_file *seek_own_binary(usp_symbolizer *symbolizer, usp_module *module,
                                       usp_error *error) {
    usp_image_file *file = NULL;
    (void)usp_fail(error, USP_ERROR_NOT_FOUND,
                   "it is unloaded, and its file is gone or has changed");
    if (*module->info.code_id && usp_locate_file(symbolizer->provider, &module->info,
                                                 USP_FILE_IMAGE, &file, error) == USP_OK)
        return file;
    file = usp_module_open_mapped(module);
    return file ? file : usp_image_file_retain(usp_module_part(module, USP_FILE_IMAGE));
}

/* An image in memory has no symbol table, so a file is better if our provider has one. */
static usp_image_file *seek_binary(usp_symbolizer *symbolizer, usp_module_symbols *symbols) {
    usp_module *module = symbols->module;
    usp_error error;
    if (module->open_mapped && (module->is_permanent || module->keeps_no_files)) {
        usp_image_file *own = seek_own_binary(symbolizer, module, &error);
        if (!is_whole_file(own))
            note(symbols, &error);
        return own;
    }
    usp_image_file *loaded = usp_module_load_part(module, USP_FILE_IMAGE), *file;
    if (is_whole_file(loaded))
        return usp_image_file_retain(loaded);
    const usp_part *part = &module->parts[USP_FILE_IMAGE];
    /* Without an id, we could not refuse a file that the module has refused by its headers. */
    bool is_final =
        atomic_load(&part->is_settled) && part->status != USP_OK &&
        (has_own_provider(module, symbolizer->provider) ||
         ((part->status == USP_ERROR_MISMATCH || module->open_mapped) && !module->info.code_id[0]));
    if (is_final)
        usp_error_set(&error, part->status, "%s", part->problem);
    else if (usp_locate_file(symbolizer->provider, &module->info, USP_FILE_IMAGE, &file, &error) ==
             USP_OK)
        return file;
    if (error.status == USP_ERROR_NOT_FOUND)
        usp_error_set(&error, USP_ERROR_NOT_FOUND, "neither its binary nor its symbols were found");
    note(symbols, &error);
    return usp_image_file_retain(loaded);
}

static void add_binary(usp_symbolizer *symbolizer, usp_module_symbols *symbols) {
    usp_image_file *file = seek_binary(symbolizer, symbols);
    const usp_symbol_file *shared = file ? add_file(symbolizer, symbols, file) : NULL;
    if (shared)
        symbols->binary = shared->file;
}

/* A provider can be told to accept a file of another build, which must not go unsaid. */
static void note_mismatch(usp_module_symbols *symbols, const usp_symbol_file *used) {
    usp_module_info wanted = symbols->module->info;
    if (wanted.format == USP_FORMAT_PE && used->file != symbols->binary)
        wanted.code_id = "";
    usp_error error;
    if (usp_check_identity(&wanted, &used->file->image, &error) == USP_OK)
        return;
    usp_blame(&error, error.status, "used on request");
    usp_blame(&error, error.status, used->file->path);
    symbols->status = USP_OK;
    note(symbols, &error);
}

static void load(usp_symbolizer *symbolizer, usp_module_symbols *symbols) {
    static const usp_error no_debug_file = {USP_ERROR_NOT_FOUND, "no debug file was found"};
    const usp_module_info *info = &symbols->module->info;
    add_binary(symbolizer, symbols);
    usp_image_file *file;
    usp_error error;
    if (!has_lines(symbols)) {
        if (usp_seek_debug_file(symbolizer->provider, info, symbols->binary, &file, &error) ==
            USP_OK)
            add_file(symbolizer, symbols, file);
        else
            note(symbols, error.status == USP_ERROR_NOT_FOUND ? &no_debug_file : &error);
    }
    if (!has_lines(symbols) &&
        (info->debug_id[0] || (!symbols->binary && usp_is_name_alone(info)))) {
        if (usp_locate_file(symbolizer->provider, info, USP_FILE_BREAKPAD, &file, &error) == USP_OK)
            add_file(symbolizer, symbols, file);
        else
            note(symbols, &error);
    }
    if (has_lines(symbols))
        symbols->status = USP_OK;
    for (size_t i = symbols->file_count; i-- > 0;)
        note_mismatch(symbols, symbols->files[i]);
}

bool usp_symbols_are_whole(usp_module_symbols *symbols, usp_oom_mark mark) {
    bool ran_short = usp_oom_since(mark);
    if (ran_short)
        atomic_store(&symbols->ran_short, true);
    return !ran_short;
}

usp_module_symbols *usp_symbols_of(usp_symbolizer *symbolizer, usp_module *module) {
    usp_mutex_lock(&symbolizer->lock);
    usp_module_symbols *symbols = usp_dict_pointer(&symbolizer->modules, (uintptr_t)module);
    if (!symbols && (symbols = usp_alloc(1, sizeof *symbols))) {
        if (usp_dict_put_pointer(&symbolizer->modules, (uintptr_t)module, symbols)) {
            symbols->module = usp_module_retain(module);
        } else {
            usp_free(symbols);
            symbols = NULL;
        }
    }
    usp_mutex_unlock(&symbolizer->lock);
    if (!symbols) {
        atomic_store(&symbolizer->ran_short, true);
        return NULL;
    }
    /* Under the module's own lock, so that a download holds up no other module. */
    usp_mutex_lock(&symbols->lock);
    if (!symbols->is_loaded && module->info.format != USP_FORMAT_RUNTIME) {
        usp_oom_mark mark = usp_mark_oom();
        load(symbolizer, symbols);
        usp_symbols_are_whole(symbols, mark);
    }
    symbols->is_loaded = true;
    usp_mutex_unlock(&symbols->lock);
    return symbols;
}

static usp_symbols_info describe(const usp_module_symbols *symbols) {
    usp_symbols_info info = {.status = symbols->status, .path = "", .problem = ""};
    if (symbols->module->info.format == USP_FORMAT_RUNTIME)
        info.source = USP_SYMBOLS_RUNTIME;
    if (symbols->file_count) {
        info.source = symbols->files[0]->source;
        info.path = symbols->files[0]->file->path;
    }
    if (symbols->status != USP_OK && symbols->problem)
        info.problem = symbols->problem;
    for (size_t i = 0; i < symbols->file_count; i++) {
        const usp_error *problem = usp_symbol_file_problem(symbols->files[i]);
        if (problem && (gravity(info.status) < 2 || problem->status == USP_ERROR_CHANGED)) {
            info.status = problem->status;
            info.problem = problem->message;
        }
    }
    return info;
}

static bool lacks_names(const usp_module_symbols *symbols) {
    for (size_t i = 0; i < symbols->file_count; i++)
        if (atomic_load(&symbols->files[i]->is_spoiled))
            return true;
    return atomic_load(&symbols->ran_short);
}

void usp_symbolizer_describe(usp_symbolizer *symbolizer, usp_module *module,
                             usp_symbols_info *info) {
    const usp_module_symbols *symbols = usp_symbols_of(symbolizer, module);
    usp_symbols_info ours = symbols ? describe(symbols) : (usp_symbols_info){.path = ""};
    if (!symbols || lacks_names(symbols) || atomic_load(&symbolizer->ran_short)) {
        ours.status = USP_ERROR_NO_MEMORY;
        ours.problem = "memory ran out, so names or lines may be missing";
    }
    USP_SIZED_WRITE(usp_symbols_info, problem, info, &ours);
}

const char *usp_symbol_source_name(usp_symbol_source source) {
    static const char *const names[] = {"none",  "exports", "table",   "breakpad",
                                        "dwarf", "pdb",     "runtime", "go"};
    return source < USP_COUNT(names) ? names[source] : "unknown";
}

usp_status usp_module_declare(const usp_module_info *info, usp_module **module, usp_error *error) {
    usp_module_info chosen;
    *module = NULL;
    usp_status status = usp_read_module_info(&chosen, info, error);
    if (status != USP_OK)
        return status;
    if (chosen.path && (!chosen.name || !chosen.name[0]))
        chosen.name = usp_path_name(chosen.path);
    chosen.path = NULL;
    if (!chosen.length)
        chosen.length = UINT64_MAX - chosen.base;
    *module = usp_module_create(&chosen, NULL, false);
    return *module ? USP_OK : usp_fail_no_memory(error);
}
