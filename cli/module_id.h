/* Modules that are named by their identity, as "[NAME/]ID". */
#ifndef CLI_MODULE_ID_H
#define CLI_MODULE_ID_H

#include "command.h"

bool has_windows_extension(const char *name);

/* The caller releases the module, whose base is 0. NULL if `text` has no id. */
usp_module *declare_module(const char *text);

/* A module of which only a name or path is known, and perhaps a build id or a UUID with dashes. */
usp_module *declare_named_module(const char *path, const char *id);

#endif
