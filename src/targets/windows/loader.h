/* This process's modules. The loader announces each as it comes and goes, so walks never ask it. */
#ifndef USP_TARGETS_WINDOWS_LOADER_H
#define USP_TARGETS_WINDOWS_LOADER_H

#include "space/space.h"

/* Adds the modules that are loaded, and keeps `space` up to date from now on. It may be
 * called again after a failure. Not thread-safe. */
usp_status usp_follow_loader(usp_space *space, usp_error *error);

#endif
