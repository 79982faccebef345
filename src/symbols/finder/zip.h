/* ZIP archives, in which symbol stores compress files that are too large for a cabinet. */
#ifndef USP_SYMBOLS_FINDER_ZIP_H
#define USP_SYMBOLS_FINDER_ZIP_H

#include "base/error.h"

/* Writes the archive's first file to `to`. The name that it has inside is ignored. */
usp_status usp_zip_expand(const char *path, const char *to, usp_error *error);

#endif
