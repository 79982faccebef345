/* This process's modules. The space catches up with the list of DLLs at a refresh. Until then, a
 * walk reads a new DLL's tables where they are mapped. */
#ifndef USP_TARGETS_WINDOWS_LOADER_H
#define USP_TARGETS_WINDOWS_LOADER_H

#include "space/space.h"

/* Adds the modules that are loaded, and subscribes to the loader's announcements. It may be called
 * again after a failure. Not thread-safe. */
usp_status usp_follow_loader(usp_space *space, usp_error *error);

/* These two are for usp_host. */
usp_status usp_windows_refresh(usp_error *error);
bool usp_windows_find_loaded(uint64_t address, const usp_module *listed, usp_loaded *loaded);

#endif
