/* An address space: a memory reader, a list of modules, and a cache of their unwind rules.
 *
 * Any number of threads may walk a space while others add and remove modules. */
#ifndef UNSPOOL_SPACE_H
#define UNSPOOL_SPACE_H

#include <unspool/memory.h>
#include <unspool/module.h>
#include <unspool/provider.h>

typedef struct usp_space usp_space;

typedef struct usp_space_options {
    uint32_t size;
    usp_cpu cpu;          /* The host's by default. */
    usp_os os;            /* Linux by default. */
    uint32_t cache_bytes; /* The most that the rule cache may grow to; 18 MiB by default. */
    /* Without `read`, walks see only the stack copy that they are given. */
    usp_read_fn read;
    usp_view_fn view;
    usp_protection_fn protection;
    void *memory_context;
    /* Without a provider, a module's image comes from its own path or from target memory. */
    usp_provider_fn provider;
    void *provider_context;
    /* arm64: the bits of a return address that hold an authentication code. By default, all those
     * above the highest address that the system can map. */
    uint64_t authentication_mask;
} usp_space_options;

/* The callbacks' contexts must outlive the space. */
USP_API usp_status usp_space_create(const usp_space_options *options, usp_space **space,
                                    usp_error *error);

/* No walk or other call may be using the space. */
USP_API void usp_space_destroy(usp_space *space);

/* Async-signal-safe. */
USP_API usp_cpu usp_space_cpu(const usp_space *space);
USP_API usp_os usp_space_os(const usp_space *space);

/* Reads target memory through the space's reader, and is as safe as that reader. */
USP_API size_t usp_space_read(usp_space *space, uint64_t address, void *buffer, size_t size);

/* Four ways to add a module. All need `info->base`, copy `info`, and fail if the module overlaps
 * another. */

/* Records the module, which needs a `length`, and opens nothing. Its image is sought when it is
 * first needed: through the provider or at its path, then in target memory. */
USP_API usp_status usp_space_add_module(usp_space *space, const usp_module_info *info,
                                        usp_error *error);

/* Takes the image from the file at `path` now. Ids in `info` are checked; whatever `info` leaves
 * out comes from the image. */
USP_API usp_status usp_space_add_module_file(usp_space *space, const usp_module_info *info,
                                             const char *path, usp_error *error);

/* The same for a file's content, which is not copied: it must outlive the module. */
USP_API usp_status usp_space_add_module_bytes(usp_space *space, const usp_module_info *info,
                                              const void *bytes, size_t size, usp_error *error);

/* The same for the image as it is mapped in target memory. */
USP_API usp_status usp_space_add_module_mapped(usp_space *space, const usp_module_info *info,
                                               usp_error *error);

/* Removes every module and runtime range that overlaps `length` bytes at `address`. If they use
 * data of the caller's (a step callback, a file's bytes, or a `view`), this returns once the walks
 * that are reading that very data have left it. It waits for no other walk. Must not be called
 * from a callback of this space. */
USP_API usp_status usp_space_remove(usp_space *space, uint64_t address, uint64_t length,
                                    usp_error *error);

typedef void (*usp_retired_fn)(void *context);

/* The same without waiting, for programs whose walks may be stopped or abandoned. If it succeeds,
 * `on_retired`, which may be NULL, is called once when the data can be freed: during this call if
 * no walk is reading it, and otherwise from a later removal, usp_space_reclaim or
 * usp_space_destroy. It is never called from a signal handler. */
USP_API usp_status usp_space_retire(usp_space *space, uint64_t address, uint64_t length,
                                    usp_retired_fn on_retired, void *context, usp_error *error);

/* Frees the removed modules that walks have left by now, and makes their calls of `on_retired`. */
USP_API void usp_space_reclaim(usp_space *space);

/* The next two ask the loader first if the space is this process's, so they are not
 * async-signal-safe. In a signal handler, use usp_locate_frames. */

/* The module that covers `address` now, or NULL. The caller releases it. */
USP_API usp_module *usp_space_module_at(usp_space *space, uint64_t address);

/* The module with the lowest base at or above `address`, or NULL. The caller releases it. To list
 * modules, start at 0 and go on from each one's base plus 1. */
USP_API usp_module *usp_space_next_module(usp_space *space, uint64_t address);

/* Walks that may not block note the addresses that needed a file opened or code analysed. This
 * does that work, so that the next walk through them is whole, and returns how many it handled. */
USP_API size_t usp_space_prepare_missed(usp_space *space);

/* Does all such work for the module at `address` ahead of time: loads it, and analyses whatever
 * code its tables do not cover. */
USP_API usp_status usp_space_prepare_module(usp_space *space, uint64_t address, usp_error *error);

typedef struct usp_cache_stats {
    uint32_t size;
    uint32_t rules;           /* Distinct rules held. */
    uint64_t bytes;           /* What it has grown to; only pages in use are resident. */
    uint64_t misses_vacant;   /* Addresses that found a free entry. */
    uint64_t misses_evicting; /* Addresses that displaced another: a larger cache helps. */
    uint64_t misses_full;     /* Addresses whose rule found no room: a larger cache helps. */
    uint64_t misses_unfit;    /* Addresses whose rule cannot be cached at any size. */
} usp_cache_stats;

/* Fills `stats` up to its `size`. Async-signal-safe. */
USP_API void usp_space_cache_stats(const usp_space *space, usp_cache_stats *stats);

#endif
