/* Files as they are stored: compressed with gzip, xz, lz4 or zstd, or inside a zip or tar. */
#ifndef USP_BASE_UNPACK_H
#define USP_BASE_UNPACK_H

#include "base/stream.h"

/* Whether an archive's member that begins so is the one to read. */
typedef bool (*usp_wanted_fn)(usp_span start);

/* Turns `input` into a pipe of what it holds. Of an archive that is the first wanted member, which
 * may be packed itself, or else nothing. A file that is not packed gives its own bytes. */
usp_status usp_input_unpack(usp_input *input, usp_wanted_fn is_wanted, usp_error *error);

/* The rest takes any input. */

/* Why the unpacking ended early, as a sentence; or NULL. What came before has been given out. */
const char *usp_input_damage(const usp_input *input);

/* Why an input that proves to be of no known kind may be a packed one after all; or NULL. */
const char *usp_input_unpack_problem(const usp_input *input);

/* Fails with "it is " and `what`, and with whatever may have hidden its kind. */
usp_status usp_input_fail_unknown(const usp_input *input, const char *what, usp_error *error);

/* Fails if keeping `size` bytes is out of all proportion to those that have been read. */
usp_status usp_input_check_growth(const usp_input *input, uint64_t size, usp_error *error);

#endif
