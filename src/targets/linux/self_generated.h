/* Code whose tables a JIT in this process gave to __register_frame. */
#ifndef USP_TARGETS_LINUX_SELF_GENERATED_H
#define USP_TARGETS_LINUX_SELF_GENERATED_H

#include "formats/image.h"

/* As usp_host's find_generated. libgcc guards its list with a lock, so only a walk that may block
 * is answered. */
bool usp_linux_find_generated(usp_query query, uint32_t flags, usp_answer *answer);

#endif
