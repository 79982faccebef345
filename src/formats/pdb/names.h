/* The functions, lines and inlined calls of a PDB. Each module, that is object file, is parsed
 * when an address first falls in it. Not thread-safe. */
#ifndef USP_FORMATS_PDB_NAMES_H
#define USP_FORMATS_PDB_NAMES_H

#include "formats/pdb/pdb.h"

typedef struct usp_pdb_names usp_pdb_names;

/* Strings live as long as the usp_pdb_names, and are NULL when not known. */
typedef struct usp_pdb_place {
    const char *function;
    const char *file;
    uint32_t line;
    uint32_t column;
    uint32_t line_offset; /* In the first place: how far into its row the address is. */
} usp_pdb_place;

/* NULL if out of memory. `pdb` must outlive the result. */
usp_pdb_names *usp_pdb_names_create(const usp_pdb *pdb);
void usp_pdb_names_destroy(usp_pdb_names *names);

/* A static phrase about the damage met so far, or NULL. */
const char *usp_pdb_names_problem(const usp_pdb_names *names);

/* False for a PDB that was stripped to its public symbols. */
bool usp_pdb_has_lines(const usp_pdb_names *names);

/* Stores the procedure at `address` and then the calls inlined there, outermost first, and returns
 * how many. `*start` receives the procedure's address. */
size_t usp_pdb_locate(usp_pdb_names *names, uint64_t address, usp_pdb_place *places,
                      size_t capacity, uint64_t *start);

/* Visits the public functions. They have no sizes, so `code` is only as far as one can reach; one
 * that was rearranged is visited once for each piece. */
void usp_pdb_each_public(usp_pdb_names *names,
                         void (*visit)(void *context, usp_range code, uint64_t start,
                                       const char *name),
                         void *context);

#endif
