/* The functions of other libraries, each library's in one table.
 *
 * Loading them all takes longer than a short program runs, and taking stacks needs none of them.
 * So the shared library opens those that the build found by a system's soname, and links only the
 * others, as does the command. The static library links them, but for those that are opened by
 * every build. */
#ifndef USP_BASE_IMPORT_H
#define USP_BASE_IMPORT_H

#include "base/error.h"

#include <stdatomic.h>

/* The head of a table, which the pointers to the functions follow. */
typedef struct usp_library {
    const char *soname; /* NULL if the library is linked. */
    const char *names;  /* Of the functions, each with its terminator. */
    struct usp_library *next;
    atomic_bool is_bound;
} usp_library;

/* Makes a table's functions callable. May block. */
usp_status usp_import(usp_library *library, usp_error *error);

/* Binds every table that is USP_IMPORT_EARLY. Opening a library takes the loader's lock, so this is
 * called before any lock of ours under which a table may be needed. */
void usp_import_all(void);

/* A program that has this binds nothing in usp_import_all. */
extern const char usp_imports_can_wait;

void usp_import_list(usp_library *library);

/* `each(F)` applies F to the name of each function. */
#define USP_TABLE_OF(each) \
    struct { \
        usp_library library; \
        each(USP_IMPORT_FIELD) \
    }

/* Defines a table, of a type from USP_TABLE_OF, for the build's dependency `name`. */
#define USP_IMPORT(table, name, each) \
    USP_IMPORT_EXPANDED(USP_##name##_IMPORT, table, USP_##name##_SONAME, each)

#define USP_IMPORT_FIELD(name) __typeof__(name) *_Atomic name; /* NOLINT(*-macro-parentheses) */
#define USP_IMPORT_ADDRESS(name) .name = (name),
#define USP_IMPORT_NAME(name) #name "\0"
#define USP_IMPORT_EXPANDED(how, ...) USP_IMPORT_PASTED(how, __VA_ARGS__)
#define USP_IMPORT_PASTED(how, ...) USP_IMPORT_##how(__VA_ARGS__)

/* NOLINTBEGIN(*-macro-parentheses) */
#define USP_IMPORT_LINKED(table, soname, each) table = {.library = {0}, each(USP_IMPORT_ADDRESS)}
#define USP_IMPORT_ON_DEMAND(table, soname, each) \
    table = {.library = {(soname), each(USP_IMPORT_NAME), NULL, false}}
#ifdef USP_IS_SHARED
#define USP_AFTER_IMPORTS_ARE_LISTED __attribute__((constructor(102)))
#define USP_IMPORT_EARLY(table, soname, each) \
    USP_IMPORT_ON_DEMAND(table, soname, each); \
    __attribute__((constructor(101))) static void list_##table(void) { \
        usp_import_list(&table.library); \
    } \
    _Static_assert(true, "takes the semicolon")
#else
#define USP_IMPORT_EARLY USP_IMPORT_LINKED
#endif
/* NOLINTEND(*-macro-parentheses) */

#endif
