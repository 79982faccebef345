/* Import thunks that no table lists. */
#ifndef USP_SYMBOLS_THUNKS_H
#define USP_SYMBOLS_THUNKS_H

#include "formats/image.h"

/* If the linked address is in a jump through an import's pointer, gives the import's name. */
const char *usp_import_thunk_at(const usp_image *image, uint64_t address, uint64_t *start);

#endif
