/* Linkage of the public functions. */
#ifndef UNSPOOL_EXPORT_H
#define UNSPOOL_EXPORT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define USP_LINKAGE extern "C"
#else
#define USP_LINKAGE
#endif

/* On Windows a client needs no dllimport for functions, so one header serves DLL and archive. */
#if defined(_WIN32)
#define USP_API USP_LINKAGE
#elif defined(__GNUC__)
#define USP_API USP_LINKAGE __attribute__((visibility("default")))
#else
#define USP_API USP_LINKAGE
#endif

#endif
