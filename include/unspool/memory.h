/* The callbacks through which the engine sees a target's memory. */
#ifndef UNSPOOL_MEMORY_H
#define UNSPOOL_MEMORY_H

#include <unspool/export.h>

/* Copies up to `size` bytes at `address` into `buffer` and returns how many of the leading bytes
 * it could read. It runs on the walking thread, so it must be as thread-safe and as
 * async-signal-safe as the walks that use it. */
typedef size_t (*usp_read_fn)(void *context, uint64_t address, void *buffer, size_t size);

/* Optional, for readers that hold the memory anyway: returns a pointer to the byte at `address`
 * and stores how many bytes follow it there, or returns NULL. The bytes must stay valid for as
 * long as the address space does. */
typedef const void *(*usp_view_fn)(void *context, uint64_t address, size_t *size);

typedef uint32_t usp_protection;
enum {
    USP_PROTECTION_UNKNOWN = 0,
    USP_PROTECTION_EXECUTABLE = 1,
    USP_PROTECTION_NOT_EXECUTABLE = 2 /* Data, or not mapped at all. */
};

/* Optional: whether code can run at `address`. It lets a walk reject a wrong return address, and
 * believe one in JIT code that no module covers. */
typedef usp_protection (*usp_protection_fn)(void *context, uint64_t address);

#endif
