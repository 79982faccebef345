/* SFrame, versions 1 to 3, for x86-64 and arm64. */
#ifndef USP_FORMATS_SFRAME_SFRAME_H
#define USP_FORMATS_SFRAME_SFRAME_H

#include "formats/image.h"

/* Adds the section at `place`, unless that is empty. Reads none of it in memory. False if out of
 * memory. */
bool usp_sframe_add_table(usp_image *image, usp_arena *arena, usp_range place);

#endif
