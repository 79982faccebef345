/* ARM64EC: arm64 code that runs in an x86-64 process, beside x86-64 code, in registers that each
 * stand for one of x86-64's. Its rules are given in those, so a walk sees only one CPU. */
#ifndef USP_FORMATS_PE_ARM64EC_H
#define USP_FORMATS_PE_ARM64EC_H

#include "formats/pe/pe.h"

/* Makes `image`, whose hybrid metadata is at `metadata`, an x86-64 image with tables for both kinds
 * of code. It is an x86-64 image so far, or an arm64 one if it is ARM64X. */
usp_status usp_arm64ec_add_tables(usp_image *image, usp_pe *pe, usp_arena *arena, uint64_t metadata,
                                  usp_error *error);

#endif
