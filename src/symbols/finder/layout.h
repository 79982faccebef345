/* The names under which each kind of store keeps a module's files. A module's names and ids come
 * from the target, so this is where they are made safe: no key can leave its store. */
#ifndef USP_SYMBOLS_FINDER_LAYOUT_H
#define USP_SYMBOLS_FINDER_LAYOUT_H

#include "base/arena.h"

#include <unspool/provider.h>

enum { USP_MAX_KEYS = 24, USP_MAX_SERVER_KEYS = 8 };
#define USP_POINTER_NAME "file.ptr"

/* Relative paths, with forward slashes. A key that does not apply is NULL. */
typedef struct usp_wanted {
    const char *name;                      /* Of the binary. */
    const char *debug_name;                /* Of its PDB or debug link. */
    const char *store_key;                 /* In a symbol store, such as "app.pdb/GUID1/app.pdb". */
    const char *pointer_key;               /* What may stand for it: "app.pdb/GUID1/file.ptr". */
    const char *debuginfod_key;            /* "buildid/ID/debuginfo". */
    const char *build_id_key;              /* ".build-id/12/3456.debug". */
    const char *folder_keys[USP_MAX_KEYS]; /* All that a search folder may use, likeliest first. */
    size_t folder_key_count;
    /* All that a store on a server, which regards case, may use; likeliest first. */
    const char *server_keys[USP_MAX_SERVER_KEYS];
    size_t server_key_count;
    usp_arena arena;
} usp_wanted;

/* Keys for which there is no memory are left out. The caller frees `wanted->arena`. */
void usp_wanted_init(usp_wanted *wanted, const usp_module_info *module, usp_file_kind kind);

/* A large store has another level, named for the first two letters. NULL if there can be none. */
const char *usp_two_tier_key(usp_wanted *wanted, const char *key);

/* A string in the arena, or NULL if it is absurdly long or there is no memory. */
const char *usp_wanted_format(usp_wanted *wanted, const char *format, ...) USP_PRINTF(2, 3);

#endif
