#include "space/space.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "base/sized.h"
#include "space/image_cache.h"

#include <inttypes.h>

usp_status usp_space_init(usp_space *space, const usp_space_options *given, usp_error *error) {
    usp_space_options options;
    usp_status status =
        USP_SIZED_READ(usp_space_options, authentication_mask, &options, given, error);
    if (status != USP_OK)
        return status;
    space->arch = usp_arch_for(options.cpu ? options.cpu : USP_HOST_CPU);
    if (!space->arch)
        return usp_fail(error, USP_ERROR_ARGUMENT, "this version knows no `cpu` %u", options.cpu);
    if (options.os > USP_OS_IOS)
        return usp_fail(error, USP_ERROR_ARGUMENT, "this version knows no `os` %u", options.os);
    space->os = options.os ? options.os : USP_OS_LINUX;
    space->address_mask = usp_address_mask(space->arch, space->os, options.authentication_mask);
    space->memory = (usp_memory){options.read, options.view, options.protection,
                                 .context = options.memory_context};
    space->provider = (usp_provider){options.provider, options.provider_context};
    return usp_cache_init(&space->cache, options.cache_bytes) ? USP_OK : usp_fail_no_memory(error);
}

usp_status usp_space_create(const usp_space_options *options, usp_space **space, usp_error *error) {
    *space = usp_alloc(1, sizeof **space);
    usp_status status = *space ? usp_space_init(*space, options, error) : usp_fail_no_memory(error);
    if (status != USP_OK) {
        usp_free(*space);
        *space = NULL;
    }
    return status;
}

static uint64_t end_of(const usp_module *module) {
    return module->info.base + module->info.length;
}

static void let_go(usp_module *module) {
    usp_module_detach(module);
    usp_module_release(module);
}

void usp_space_destroy(usp_space *space) {
    if (!space || space->host)
        return;
    for (usp_module *module = usp_map_from(&space->modules, 0), *next; module; module = next) {
        next = usp_map_from(&space->modules, end_of(module));
        let_go(module);
    }
    usp_map_forget_pins(&space->modules);
    usp_space_reclaim(space);
    usp_arena_free(&space->modules.arena);
    usp_cache_free(&space->cache);
    usp_free(space);
}

usp_cpu usp_space_cpu(const usp_space *space) {
    return space->arch->cpu;
}

usp_os usp_space_os(const usp_space *space) {
    return space->os;
}

size_t usp_space_read(usp_space *space, uint64_t address, void *buffer, size_t size) {
    return usp_memory_read(&space->memory, address, buffer, size);
}

static usp_status insert_locked(usp_space *space, usp_module *module, usp_error *error) {
    const usp_module *other = usp_map_from(&space->modules, module->info.base);
    if (other && other->info.base < end_of(module))
        return usp_fail(error, USP_ERROR_ARGUMENT,
                        "%s at 0x%" PRIx64 " overlaps %s at 0x%" PRIx64 "; remove that first",
                        module->info.name, module->info.base, other->info.name, other->info.base);
    module->provider = space->provider;
    module->memory = space->memory;
    module->is_borrowed |= space->memory.view && module->info.format != USP_FORMAT_RUNTIME;
    if (!usp_map_insert(&space->modules, module))
        return usp_fail_no_memory(error);
    usp_module_retain(module);
    /* The range may lie inside a library that only the loader knows of. */
    if (space->host && !module->is_unloadable && atomic_load(&space->cache.unloadable_stores))
        usp_cache_drop(&space->cache, module->info.base, end_of(module));
    return USP_OK;
}

usp_status usp_space_insert(usp_space *space, usp_module *module, usp_error *error) {
    if (end_of(module) <= module->info.base)
        return usp_fail(error, USP_ERROR_ARGUMENT,
                        "%s at 0x%" PRIx64 " has no length, or one that wraps around",
                        module->info.name, module->info.base);
    usp_mutex_lock(&space->changing);
    usp_status status = insert_locked(space, module, error);
    usp_mutex_unlock(&space->changing);
    return status;
}

/* One call that removes modules, and those of them whose data walks may still be reading. */
typedef struct {
    atomic_size_t pending;
    usp_retired_fn on_retired; /* NULL if the caller waits. */
    void *context;
    atomic_bool has_failed; /* Some of the range is still in the space. */
} removal;

static void count_down(removal *call) {
    bool is_awaited = !call->on_retired; /* Then it is gone as soon as it has counted down. */
    if (atomic_fetch_sub(&call->pending, 1) > 1 || is_awaited)
        return;
    if (!atomic_load(&call->has_failed))
        call->on_retired(call->context);
    usp_free(call);
}

static void reclaim(usp_space *space, bool may_call_back) {
    for (;;) {
        void *call = NULL;
        usp_mutex_lock(&space->changing);
        usp_module *module = usp_map_reclaim(&space->modules, may_call_back ? &call : NULL);
        usp_mutex_unlock(&space->changing);
        if (!module)
            return;
        let_go(module);
        if (call)
            count_down(call);
    }
}

void usp_space_reclaim(usp_space *space) {
    reclaim(space, true);
}

void usp_space_reclaim_own(usp_space *space) {
    reclaim(space, false);
}

static usp_status retire(usp_space *space, uint64_t address, uint64_t length, removal *call,
                         usp_error *error) {
    uint64_t end = address + usp_min(length, UINT64_MAX - address);
    usp_status status = USP_OK;
    usp_mutex_lock(&space->changing);
    for (usp_module *module;
         length && (module = usp_map_from(&space->modules, address)) && module->info.base < end;) {
        removal *waiting = module->is_borrowed ? call : NULL;
        if (!usp_map_retire(&space->modules, module, waiting)) {
            status = usp_fail_no_memory(error);
            break;
        }
        if (waiting)
            atomic_fetch_add(&waiting->pending, 1);
        usp_cache_drop(&space->cache, module->info.base, end_of(module));
    }
    usp_mutex_unlock(&space->changing);
    return status;
}

usp_status usp_space_unlist(usp_space *space, uint64_t address, uint64_t length, usp_error *error) {
    return retire(space, address, length, NULL, error);
}

usp_status usp_space_remove(usp_space *space, uint64_t address, uint64_t length, usp_error *error) {
    removal call = {0};
    usp_status status = retire(space, address, length, &call, error);
    usp_space_reclaim(space);
    for (unsigned attempt = 0; atomic_load(&call.pending); attempt++) {
        usp_back_off(attempt);
        usp_space_reclaim(space);
    }
    return status;
}

usp_status usp_space_retire(usp_space *space, uint64_t address, uint64_t length,
                            usp_retired_fn on_retired, void *context, usp_error *error) {
    removal *call = on_retired ? usp_alloc(1, sizeof *call) : NULL;
    if (on_retired && !call)
        return usp_fail_no_memory(error);
    if (call)
        *call = (removal){.pending = 1, .on_retired = on_retired, .context = context};
    usp_status status = retire(space, address, length, call, error);
    usp_space_reclaim(space);
    if (call) {
        atomic_store(&call->has_failed, status != USP_OK);
        count_down(call);
    }
    return status;
}

static usp_module *retain_pinned(usp_pin pin) {
    usp_module *module = usp_module_retain(pin.module);
    usp_unpin(&pin);
    return module;
}

static bool is_loaders_to_tell(const usp_space *space, const usp_module *listed) {
    return space->host && space->host->find_library && (!listed || listed->is_unloadable);
}

usp_pin usp_space_pin_current(usp_space *space, uint64_t address, bool is_on_stack) {
    usp_pin pin = usp_map_pin(&space->modules, address);
    if (!is_loaders_to_tell(space, pin.module))
        return pin;
    usp_module *library = space->host->find_library(address, pin.module, is_on_stack);
    usp_unpin(&pin);
    return (usp_pin){.module = library};
}

usp_module *usp_space_module_at(usp_space *space, uint64_t address) {
    usp_module *module = retain_pinned(usp_map_pin(&space->modules, address));
    if (!space->host || (module && !module->is_unloadable))
        return module;
    usp_module_release(module);
    /* If the list is not up to date, what it has at the address may be another library by now. */
    module = space->host->refresh(NULL) == USP_OK
                 ? retain_pinned(usp_map_pin(&space->modules, address))
                 : NULL;
    /* The loader does not list the libraries of other namespaces. */
    return module ? module : retain_pinned(usp_space_pin_current(space, address, false));
}

usp_module *usp_space_next_listed(usp_space *space, uint64_t address) {
    usp_pin pin = usp_map_pin_range(&space->modules, address, UINT64_MAX);
    if (pin.module && pin.module->info.base < address) {
        uint64_t end = end_of(pin.module);
        usp_unpin(&pin);
        pin = usp_map_pin_range(&space->modules, end, UINT64_MAX);
    }
    return retain_pinned(pin);
}

usp_module *usp_space_next_module(usp_space *space, uint64_t address) {
    if (space->host)
        space->host->refresh(NULL);
    return usp_space_next_listed(space, address);
}

void usp_space_after_fork(usp_space *space) {
    usp_map_forget_pins(&space->modules);
    if (usp_mutex_reset(&space->changing)) /* A drop may be half done. */
        usp_cache_drop(&space->cache, 0, USP_ADDRESS_MASK);
    usp_image_cache_after_fork();
    for (usp_module *module = usp_map_from(&space->modules, 0); module;
         module = usp_map_from(&space->modules, end_of(module))) {
        usp_mutex_reset(&module->loading);
        usp_image_file *file = usp_module_part(module, USP_FILE_IMAGE);
        if (file)
            usp_analysis_after_fork(&file->analysis);
    }
}

void usp_space_note_missed(usp_space *space, usp_query query) {
    size_t slot = usp_hash(query.pc) % USP_MISSED_SLOTS;
    atomic_store_explicit(&space->missed[slot], query.pc << 1 | query.after_call,
                          memory_order_relaxed);
}

void usp_space_cache_stats(const usp_space *space, usp_cache_stats *stats) {
    const usp_cache *cache = &space->cache;
    usp_cache_stats ours = {
        .rules = atomic_load(&cache->shape_count),
        .bytes = usp_cache_size(cache),
        .misses_vacant = atomic_load(&cache->misses[USP_MISS_VACANT]),
        .misses_evicting = atomic_load(&cache->misses[USP_MISS_EVICTING]),
        .misses_full = atomic_load(&cache->misses[USP_MISS_FULL]),
        .misses_unfit = atomic_load(&cache->misses[USP_MISS_UNFIT]),
    };
    USP_SIZED_WRITE(usp_cache_stats, misses_unfit, stats, &ours);
}
