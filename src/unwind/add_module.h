/* Adding a module on behalf of the embedder. */
#ifndef USP_UNWIND_ADD_MODULE_H
#define USP_UNWIND_ADD_MODULE_H

#include "unwind/space.h"

/* As usp_space_insert, but takes over the caller's reference. A NULL module is a lack of memory. */
usp_status usp_space_adopt(usp_space *space, usp_module *module, usp_error *error);

#endif
