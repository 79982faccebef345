/* Asking the dynamic loader what is at an address. Async-signal-safe; errno is kept. */
#ifndef USP_TARGETS_LINUX_SELF_LOADER_H
#define USP_TARGETS_LINUX_SELF_LOADER_H

#include "space/host.h"

#include <dlfcn.h>

#if defined(DLFO_STRUCT_HAS_EH_DBASE) && !defined(USP_WITHOUT_DL_FIND_OBJECT)
#define USP_HAS_DL_FIND_OBJECT 1
#else
#define USP_HAS_DL_FIND_OBJECT 0
#endif

/* Sets the `range` and `handle` of `loaded`, without reading the library. */
bool usp_linux_find_object(uint64_t address, const usp_module *listed, usp_loaded *loaded);

/* Reads the headers of the library at `range`, and sets the rest. */
bool usp_linux_identify(usp_loaded *loaded);

/* Describes an identified library for a module that keeps no pointer into it. */
void usp_linux_describe(usp_loaded *loaded, char code_id[USP_ID_CAPACITY], usp_module_info *info);

/* Whether the library that a module describes is the one that is loaded at its base now. */
bool usp_linux_is_loaded(const usp_module *module, usp_loaded *loaded);

#endif
