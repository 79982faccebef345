/* Keeping the rest of an input, for readers that cannot take it in order. */
#ifndef USP_BASE_CONTENTS_H
#define USP_BASE_CONTENTS_H

#include "base/stream.h"

/* Pages from usp_pages_alloc, of which the first `bytes.size` are in use. Zero is empty. */
typedef struct usp_contents {
    usp_span bytes;
    size_t reserved;
} usp_contents;

/* In memory. Pages of zeros, most of a core, take none. */
usp_status usp_input_keep(usp_input *input, usp_contents *contents, usp_error *error);
void usp_contents_free(usp_contents *contents);

/* In a temporary file, which `copy` then reads and which goes when that is closed. */
usp_status usp_input_spool(usp_input *input, usp_input *copy, usp_error *error);

/* As text: UTF-8, or UTF-16 after a byte-order mark. `*text` is allocated, in UTF-8 without the
 * mark, and has "\n" alone at the ends of lines and no non-breaking spaces. It is empty if the
 * input is not text. */
usp_status usp_input_keep_text(usp_input *input, char **text, usp_error *error);

/* The same for bytes at hand. NULL if there is no memory. */
char *usp_decode_text(usp_span bytes);

#endif
