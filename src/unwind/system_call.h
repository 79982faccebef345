/* Two system calls leave a thread at a pc whose own rule does not hold. A sample taken in the
 * kernel during rt_sigreturn lies just past the trampoline, and a new thread starts in the midst of
 * its parent's clone. */
#ifndef USP_UNWIND_SYSTEM_CALL_H
#define USP_UNWIND_SYSTEM_CALL_H

#include "unwind/lookup.h"

/* The first two are asked once the frame's own rule has failed. */

/* Whether the frame is on its way back from a signal handler, and its rule if so. */
bool usp_is_in_signal_return(const usp_walker *walker, usp_rule *rule);

bool usp_is_new_thread(const usp_walker *walker, usp_found_rule *scratch);

/* A new thread whose rule would not fail, but lead to its parent's caller through the link
 * register. */
bool usp_has_inherited_link(const usp_walker *walker, usp_found_rule *scratch);

#endif
