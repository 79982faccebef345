/* The images of libraries that can be unloaded, read where they lie. Walks share a small table of
 * them, so that a library is read once for as long as none is unloaded. Async-signal-safe. */
#ifndef USP_SPACE_LOADED_IMAGE_H
#define USP_SPACE_LOADED_IMAGE_H

#include "space/host.h"

typedef struct usp_loaded_image {
    _Atomic uint32_t users;
    bool is_read;
    _Atomic uint64_t base;
    uint64_t loader_state;
    usp_loaded listing;
    usp_image image; /* Only if `is_read`. */
    _Alignas(16) uint8_t storage[512];
} usp_loaded_image;

/* Reads the library that `listing` describes. */
void usp_read_loaded(usp_loaded_image *loaded);

/* The entry for a library that the host has just found, or NULL if it has no readable headers.
 * The caller releases it. */
usp_loaded_image *usp_hold_loaded(const usp_host *host, const usp_loaded *found);
void usp_release_loaded(usp_loaded_image *loaded);

#endif
