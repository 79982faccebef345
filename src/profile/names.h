/* The names under which frames are added up. */
#ifndef USP_PROFILE_NAMES_H
#define USP_PROFILE_NAMES_H

#include "base/bytes.h"

#include <unspool/samples.h>

/* As usp_symbolize, but 0 where the frame's own name is the better one. `symbolizer` may be NULL.
 */
size_t usp_symbols_of_frame(usp_symbolizer *symbolizer, const usp_sample_frame *frame,
                            uint32_t flags, usp_symbol *symbols, size_t capacity);

/* These two rewrite a terminated name in place. */

/* The part of a function that the compiler has moved away, "f.cold", becomes "f". */
void usp_join_cold_name(char *name);

/* "void a::b<int>::f<c>(int) const" becomes "a::b::f". */
void usp_shorten_name(char *name);

/* For a pattern as in usp_profile_options. */
bool usp_name_matches(const char *pattern, const char *name);

#endif
