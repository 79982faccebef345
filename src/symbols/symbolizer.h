/* The symbolizer's state: which files hold each module's names. */
#ifndef USP_SYMBOLS_SYMBOLIZER_H
#define USP_SYMBOLS_SYMBOLIZER_H

#include "base/out_of_memory.h"
#include "space/module.h"
#include "symbols/symbol_file.h"

#include <unspool/finder.h>

typedef struct usp_module_symbols {
    usp_module *module;
    atomic_bool ran_short; /* Of memory, so some answer has lacked something. */
    usp_mutex lock;
    bool is_loaded; /* Once it is, all but the last two can be read without the lock. */
    usp_symbol_file *files[USP_PART_COUNT]; /* The most detailed first. */
    size_t file_count;
    usp_image_file *binary; /* One of those files', or NULL. */
    usp_status status;      /* Why there is no better file. */
    const char *problem;
    usp_dict made_names; /* For functions without one, by offset. */
    usp_arena arena;
} usp_module_symbols;

struct usp_symbolizer {
    usp_provider provider;
    usp_finder *own_finder;
    usp_mutex lock;
    usp_dict modules; /* By the address of the handle. */
    USP_VECTOR(usp_symbol_file *) files;
    uint64_t clock;
    atomic_bool ran_short; /* Before it could note for which module. */
};

/* Seeks and loads the module's files unless that has been done. NULL if out of memory. */
usp_module_symbols *usp_symbols_of(usp_symbolizer *symbolizer, usp_module *module);

/* False if memory has run short since `mark`, which usp_symbolizer_describe will then say. */
bool usp_symbols_are_whole(usp_module_symbols *symbols, usp_oom_mark mark);

/* usp_symbolize for an offset. */
size_t usp_name_offset(usp_module_symbols *symbols, uint64_t offset, uint32_t flags,
                       usp_symbol *result, size_t capacity);

/* The bounds of the function at `offset` according to unwind tables or else analysis. For a part
 * that is chained to another, `*entry` is where the whole function begins. */
bool usp_function_bounds(const usp_module_symbols *symbols, uint64_t offset, usp_range *bounds,
                         uint64_t *entry);

/* Whether an unwind table has one entry that holds both offsets, or has none between them. */
bool usp_tables_join(const usp_module_symbols *symbols, uint64_t start, uint64_t offset);
bool usp_tables_are_silent(const usp_module_symbols *symbols, uint64_t start, uint64_t offset);

#endif
