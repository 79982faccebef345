/* The DWARF reader's state. Opening it reads nothing, and the first question only each unit's root.
 * A unit's functions and lines are turned into sorted arrays when an address first falls in it.
 * Addresses are linked ones. */
#ifndef USP_SYMBOLS_DWARF_UNITS_H
#define USP_SYMBOLS_DWARF_UNITS_H

#include "symbols/dwarf/line_table.h"
#include "symbols/dwarf/sections.h"
#include "symbols/finder/derived.h"
#include "symbols/reader.h"

#define USP_NO_SCOPE UINT32_MAX

/* A function, or a call that was inlined. */
typedef struct usp_scope {
    uint64_t offset; /* Of its entry. */
    uint64_t start;
    uint32_t parent; /* What it was inlined into; USP_NO_SCOPE for a function. */
    uint32_t call_file;
    uint32_t call_line;
    uint32_t call_column;
    const struct usp_names *names; /* Once they have been needed. */
} usp_scope;

typedef struct usp_names {
    const char *linkage;
    const char *plain;
    uint32_t line; /* Of the declaration. */
} usp_names;

/* A range of addresses, and the index of what covers it. */
typedef struct usp_cover {
    usp_interval code;
    uint32_t index;
    uint32_t count; /* For a sequence of line rows. */
} usp_cover;

typedef USP_VECTOR(usp_cover) usp_covers;

typedef struct usp_source_file {
    const char *directory;
    const char *name;
    const char *path; /* Once it has been needed. */
} usp_source_file;

/* A supplement, a .dwo or a package. */
typedef struct usp_linked_file {
    usp_image_file *file;
    usp_dwarf *dwarf;
    bool was_sought;
} usp_linked_file;

typedef struct usp_unit {
    usp_unit_header header;
    uint64_t root_offset;
    uint64_t base_address;

    bool has_scopes, has_lines; /* Whether they have been read. */
    const char *directory;
    const char *split_name;
    usp_dwarf *entries; /* The reader's; or for a skeleton its split unit, which it owns. */
    usp_linked_file split;
    USP_VECTOR(usp_scope) scopes;
    usp_covers scope_covers;
    USP_VECTOR(usp_line_row) rows;
    usp_covers sequences;
    USP_VECTOR(usp_source_file) files;
} usp_unit;

typedef struct usp_dwarf_reader {
    const usp_image_file *file;
    const char *path; /* These two are absolute, or empty. */
    const char *binary_path;
    usp_provider provider;
    bool is_indexed;
    usp_dwarf *dwarf;
    usp_linked_file supplement;
    usp_linked_file package;
    usp_dict split_files; /* That units own, by the hash of their paths. */
    usp_code_ranges code;
    usp_derived inflated; /* Where `dwarf` is stored, if it is not in `file`. */
    usp_dict units;       /* Those that have been needed, by 1 + their index in `dwarf`. */
    usp_covers unit_covers;
    usp_dict names;        /* By the entry that has them. */
    usp_dict call_sites;   /* By their function's scope. */
    uint64_t range_budget; /* Entries of range lists that may still be read. */
    usp_error problem;
    usp_arena arena;
} usp_dwarf_reader;

/* Where to put a problem: NULL once there is one. */
static inline usp_error *usp_dwarf_problem(usp_dwarf_reader *reader) {
    return reader->problem.status == USP_OK ? &reader->problem : NULL;
}

/* Records that memory ran out unless `succeeded`, which it returns. */
static inline bool usp_dwarf_check_memory(usp_dwarf_reader *reader, bool succeeded) {
    if (!succeeded)
        usp_fail_no_memory(usp_dwarf_problem(reader));
    return succeeded;
}

/* ranges.c */

/* Whether code is at `address`. For a function that the linker dropped, it is not. */
bool usp_dwarf_is_live(const usp_dwarf_reader *reader, uint64_t address);

/* 0 if `value` is no address. */
uint64_t usp_unit_address(const usp_dwarf_reader *reader, const usp_unit *unit, usp_value value);

/* Raises the budget for range lists by what a file of this size may need. */
void usp_dwarf_allow_ranges(usp_dwarf_reader *reader, const usp_dwarf *dwarf);

/* Adds the live ranges of an entry in `owner` with `index`, and returns the start of the first, or
 * 0. `covers` may be NULL. */
uint64_t usp_unit_add_ranges(usp_dwarf_reader *reader, const usp_unit *unit, const usp_dwarf *owner,
                             const usp_entry *entry, usp_covers *covers, uint32_t index);

/* linked_files.c */

/* NULL if there is none. */
usp_dwarf *usp_dwarf_supplement(usp_dwarf_reader *reader);

/* NULL if `value` is no string. */
const char *usp_dwarf_string(usp_dwarf_reader *reader, usp_value value);

/* Points a skeleton's `entries` at its split unit, and gives the root there. */
bool usp_unit_find_split(usp_dwarf_reader *reader, usp_unit *unit, uint64_t *root_offset);

void usp_linked_file_close(usp_linked_file *linked);

/* scopes.c */

void usp_unit_read_scopes(usp_dwarf_reader *reader, usp_unit *unit);

/* The innermost scope, or USP_NO_SCOPE. */
uint32_t usp_unit_scope_at(const usp_unit *unit, uint64_t address);

/* The names of the entry that `reference` leads to from `owner`. Never NULL. */
const usp_names *usp_dwarf_names(usp_dwarf_reader *reader, usp_dwarf *owner, usp_value reference);

void usp_unit_call_sites(usp_dwarf_reader *reader, usp_unit *unit, const usp_scope *function,
                         usp_call_sites *sites);

/* lines.c */

void usp_unit_read_lines(usp_dwarf_reader *reader, usp_unit *unit);
const usp_line_row *usp_unit_row_at(const usp_unit *unit, uint64_t address);
const char *usp_unit_file(usp_dwarf_reader *reader, usp_unit *unit, uint32_t number);

#endif
