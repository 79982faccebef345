/* Readable names. */
#ifndef USP_SYMBOLS_DEMANGLE_DEMANGLE_H
#define USP_SYMBOLS_DEMANGLE_DEMANGLE_H

#include "base/bytes.h"

/* A quick test that most C names fail. */
static inline bool usp_may_be_mangled(const char *name) {
    return name[0] == '?' || (name[0] == '_' && (name[1] == 'Z' || name[1] == 'R')) ||
           strstr(name, "@GLIBC") || strstr(name, "@@");
}

/* The allocated readable form, or NULL if there is none that this build can make. */
char *usp_demangled(const char *name);

#endif
