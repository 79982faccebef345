/* The 32-bit encodings of compact unwind. Async-signal-safe. */
#ifndef USP_FORMATS_MACHO_COMPACT_H
#define USP_FORMATS_MACHO_COMPACT_H

#include "formats/image.h"

/* Whether the encoding only gives the offset of an FDE in __eh_frame, in its low 24 bits. */
bool usp_compact_is_dwarf(usp_cpu cpu, uint32_t encoding);

/* The rule in the body of the function at `start`: USP_LOOKUP_BODY_ONLY unless there is none. */
usp_lookup usp_compact_rule(const usp_image *image, uint32_t encoding, uint64_t start,
                            usp_answer *answer);

#endif
