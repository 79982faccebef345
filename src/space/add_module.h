/* Adding a module on behalf of the embedder. */
#ifndef USP_SPACE_ADD_MODULE_H
#define USP_SPACE_ADD_MODULE_H

#include "space/space.h"

/* As usp_space_insert, but takes over the caller's reference. A NULL module is a lack of memory. */
usp_status usp_space_adopt(usp_space *space, usp_module *module, usp_error *error);

#endif
