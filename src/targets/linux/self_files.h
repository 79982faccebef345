/* Reaching the files that this process has mapped, though they be moved, deleted or out of reach.
 */
#ifndef USP_TARGETS_LINUX_SELF_FILES_H
#define USP_TARGETS_LINUX_SELF_FILES_H

#include "space/module.h"

/* Sets the `open_mapped` of a module of the loader's. Async-signal-safe. */
void usp_linux_attach_file(usp_module *module);

#endif
