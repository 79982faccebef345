/* One file's names, parsed once and shared by every module of the same build. Thread-safe. */
#ifndef USP_SYMBOLS_SYMBOL_FILE_H
#define USP_SYMBOLS_SYMBOL_FILE_H

#include "base/os.h"
#include "symbols/reader.h"

typedef struct usp_symbol_file {
    usp_image_file *file;
    uint64_t last_use; /* Guarded by the symbolizer's lock. */

    /* Memory ran short, so it lacks names, and its reader is no longer believed. */
    atomic_bool is_spoiled;

    usp_mutex lock;
    bool is_loaded; /* Once it is, the next three can be read without the lock. */
    usp_symbol_source source;
    usp_symbol_table table;
    usp_debug_reader reader;
    usp_error problem;
    usp_dict readable_names; /* By where the raw name is in memory. */
    usp_arena arena;
} usp_symbol_file;

/* Retains `file`. NULL if out of memory. */
usp_symbol_file *usp_symbol_file_create(usp_image_file *file);
void usp_symbol_file_destroy(usp_symbol_file *symbols);

/* Must precede the rest. Does nothing the second time. */
void usp_symbol_file_load(usp_symbol_file *symbols, const char *binary_path, usp_provider provider);

void usp_symbol_file_locate(usp_symbol_file *symbols, uint64_t offset, usp_chain *chain);
const usp_call_sites *usp_symbol_file_call_sites(usp_symbol_file *symbols, uint64_t offset);
const usp_table_entry *usp_symbol_file_named(usp_symbol_file *symbols, const char *name);

/* The demangled form of one of the file's own strings, or NULL if it has none that we can make. */
const char *usp_symbol_file_readable(usp_symbol_file *symbols, const char *name);

/* The first thing that went wrong, which then never changes; or NULL. */
const usp_error *usp_symbol_file_problem(usp_symbol_file *symbols);

#endif
