/* The files in search folders by their ids, for those that have been renamed. */
#ifndef USP_SYMBOLS_FINDER_CATALOG_H
#define USP_SYMBOLS_FINDER_CATALOG_H

#include "base/arena.h"
#include "base/dict.h"
#include "base/os.h"

#include <unspool/provider.h>

/* A folder's files and dSYM bundles are read when it is first asked about, and again when it has
 * changed. Zero is empty. Thread-safe. */
typedef struct usp_catalogs {
    usp_mutex lock;
    usp_dict by_path;
} usp_catalogs;

/* Stores paths in `arena` of files that had one of the module's ids, and returns how many. */
size_t usp_catalogs_find(usp_catalogs *catalogs, const char *folder, const usp_module_info *module,
                         usp_file_kind kind, usp_arena *arena, const char **paths, size_t capacity);

void usp_catalogs_free(usp_catalogs *catalogs);

#endif
