/* Mangled names refer back to their own parts, so a hundred crafted bytes can stand for terabytes,
 * and no demangler has a limit. These follow a name's grammar only to add up how far it grows. */
#ifndef USP_SYMBOLS_DEMANGLE_GROWTH_H
#define USP_SYMBOLS_DEMANGLE_GROWTH_H

#include <stdbool.h>

/* In bytes of the mangled name, with each reference replaced by what it stands for. */
enum { USP_MOST_GROWTH = 1 << 20 };

/* Both are false for a malformed name too. */
bool usp_msvc_name_is_bounded(const char *name);
bool usp_rust_name_is_bounded(const char *name);

#endif
