/* Microsoft cabinets, in which symbol stores compress single files. */
#ifndef USP_SYMBOLS_FINDER_CABINET_H
#define USP_SYMBOLS_FINDER_CABINET_H

#include "base/file.h"

/* Writes the cabinet's first file to `to`. The name that it has inside is ignored. */
usp_status usp_cabinet_expand(const char *path, const char *to, usp_error *error);

#endif
