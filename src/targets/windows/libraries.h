/* The DLLs that this process's stacks have run through, as modules that outlast their unloading. */
#ifndef USP_TARGETS_WINDOWS_LIBRARIES_H
#define USP_TARGETS_WINDOWS_LIBRARIES_H

#include "space/module.h"

/* For usp_host. It uses neither the heap nor a lock. */
usp_module *usp_windows_find_library(uint64_t address, const usp_module *listed, bool is_on_stack);

/* The file at the module's path if it is of that build, or NULL. The host can still replace it, so
 * it is not shared through the cache of images, whose files keep writers out. */
usp_image_file *usp_windows_open_dll(const usp_module_info *info);

#endif
