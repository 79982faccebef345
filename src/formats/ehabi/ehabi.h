/* The tables of ARM's exception-handling ABI: .ARM.exidx, and the .ARM.extab that it points to. */
#ifndef USP_FORMATS_EHABI_EHABI_H
#define USP_FORMATS_EHABI_EHABI_H

#include "formats/image.h"

/* Adds the index at `place`, unless that is empty or the image is for another CPU. Reads none of it
 * in memory. False if out of memory. */
bool usp_ehabi_add_table(usp_image *image, usp_arena *arena, usp_range place);

#endif
