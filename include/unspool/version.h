/* The library's version. */
#ifndef UNSPOOL_VERSION_H
#define UNSPOOL_VERSION_H

#include <unspool/export.h>

/* "major.minor.patch" of the library that is loaded. Static; async-signal-safe. */
USP_API const char *usp_version(void);

#endif
