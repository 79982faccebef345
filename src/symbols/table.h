/* A file's function symbols, by address and by name. Addresses are offsets from the module's base.
 * Once finished, a table may be searched by address from any thread. */
#ifndef USP_SYMBOLS_TABLE_H
#define USP_SYMBOLS_TABLE_H

#include "base/alloc.h"
#include "base/dict.h"
#include "base/intervals.h"
#include "formats/image.h"

/* How far an entry's end can be believed, least first. */
typedef enum usp_extent {
    USP_EXTENT_UNKNOWN,    /* Other functions may hide before it, as between exports. */
    USP_EXTENT_PUBLIC,     /* Fewer may: a linker's publics lack only static functions. */
    USP_EXTENT_UNTIL_NEXT, /* The table should list all functions, unless bounds say otherwise. */
    USP_EXTENT_EXACT
} usp_extent;

typedef struct usp_table_entry {
    usp_interval code; /* Unless it is exact, the end is cut back to the next entry. */
    uint64_t function; /* Where the function begins, if not at the start of `code`. */
    const char *name;  /* May be NULL. */
    uint32_t order;
    uint8_t extent;
    bool is_thunk;
    bool is_resolver; /* Calls to the name go to whatever function this code picks. */
    bool is_ambiguous;
} usp_table_entry;

/* Zero is empty; set `room` before the first use. */
typedef struct usp_symbol_table {
    USP_VECTOR(usp_table_entry) entries;
    usp_dict by_name;
    bool has_all_names;      /* `by_name` has. */
    bool has_internal_names; /* More than exports. */
    bool may_be_folded;      /* Its linker can merge functions that have the same code. */
    bool has_x86_decoration;
    usp_arena arena;
    size_t room; /* For copies of names: any number of symbols can share one long name. */
} usp_symbol_table;

/* Of several entries for the same code, the last one added gives it its name. */
void usp_table_add(usp_symbol_table *table, usp_table_entry entry);
void usp_table_finish(usp_symbol_table *table);
void usp_table_free(usp_symbol_table *table);

/* The innermost entry that reaches `address`, or NULL. */
const usp_table_entry *usp_table_at(const usp_symbol_table *table, uint64_t address);

/* Whether an entry begins after `start` and no later than `address`. */
bool usp_table_has_start_in(const usp_symbol_table *table, uint64_t start, uint64_t address);

/* The one function of this name, or NULL if there are none or several. Not thread-safe. */
const usp_table_entry *usp_table_named(usp_symbol_table *table, const char *name);

/* A copy of `length` bytes and a suffix, which lives as long as the table; or NULL. */
const char *usp_table_copy(usp_symbol_table *table, const char *name, size_t length,
                           const char *suffix);

/* Takes the calling convention off a C name for 32-bit Windows, as in "_Sleep@4". */
const char *usp_table_undecorate(usp_symbol_table *table, const char *name);

/* The image must outlive the table. Damage costs only the names that it hides. */
void usp_table_add_elf(usp_symbol_table *table, const usp_image *image);
void usp_table_add_plt(usp_symbol_table *table, const usp_image *image);
void usp_table_add_pe(usp_symbol_table *table, const usp_image *image);
void usp_table_add_macho(usp_symbol_table *table, const usp_image *image);

/* Adds a thunk named for its target, such as "puts@plt". */
void usp_table_add_thunk(usp_symbol_table *table, usp_range code, const char *target,
                         const char *suffix);

#endif
