#include "targets/linux/self_libraries.h"

#include "base/hash.h"
#include "base/text.h"
#include "targets/linux/self_files.h"
#include "targets/linux/self_loader.h"
#include "targets/linux/self_memory.h"

#include <errno.h>

enum { BUCKETS = 256, MOST_LIBRARIES = 65536 };

typedef struct library {
    struct library *next;
    usp_module *module;
    usp_range range;     /* As the loader gives it. */
    uint64_t path_hash;  /* Of the loader's name for it. */
    uint64_t id_address; /* Of the first two words of its build id; or 0. */
    uint32_t id[2];
} library;

static library *_Atomic buckets[BUCKETS]; /* By base, newest first. */
static atomic_uint count;

static bool is_at(const library *known, usp_range range) {
    return known->range.start == range.start && known->range.end == range.end;
}

/* Another thread may be unmapping the library, so the kernel does the reading. */
static bool has_id_still(const library *known) {
    return known->id_address && usp_linux_holds(known->id_address, known->id[0]) &&
           usp_linux_holds(known->id_address + sizeof *known->id, known->id[1]);
}

static usp_module *remember(library *_Atomic *bucket, library made, usp_span id,
                            const usp_module_info *info) {
    if (atomic_load(&count) >= MOST_LIBRARIES ||
        !(made.module = usp_module_create(info, NULL, true)))
        return NULL;
    library *kept = usp_arena_alloc(&made.module->arena, 1, sizeof *kept);
    if (!kept) {
        usp_module_release(made.module);
        return NULL;
    }
    atomic_fetch_add(&count, 1);
    usp_linux_attach_file(made.module);
    made.module->keeps_no_files = true;
    if (id.size >= sizeof made.id && (uintptr_t)id.data % sizeof *made.id == 0) {
        made.id_address = (uintptr_t)id.data;
        memcpy(made.id, id.data, sizeof made.id);
    }
    *kept = made;
    kept->next = atomic_load(bucket);
    while (!atomic_compare_exchange_weak(bucket, &kept->next, kept))
        continue;
    return made.module;
}

usp_module *usp_linux_find_library(uint64_t address, const usp_module *listed, bool is_on_stack) {
    usp_loaded loaded;
    if (!usp_linux_find_object(address, listed, &loaded))
        return NULL;
    library now = {.range = loaded.range};
    library *_Atomic *bucket = &buckets[usp_hash(now.range.start) % BUCKETS];
    for (const library *known = atomic_load(bucket); known && !is_on_stack; known = known->next)
        if (is_at(known, now.range) && has_id_still(known))
            return known->module;
    if ((!is_on_stack && !usp_linux_is_readable(now.range.start)) || !usp_linux_identify(&loaded))
        return NULL;

    char code_id[USP_ID_CAPACITY];
    usp_module_info info;
    usp_linux_describe(&loaded, code_id, &info);
    now.path_hash = usp_hash_string(info.path ? info.path : "");
    for (const library *known = atomic_load(bucket); known; known = known->next)
        if (is_at(known, now.range) && known->path_hash == now.path_hash &&
            usp_is_same_build(&known->module->info, &info))
            return known->module;

    /* A refresh may have found a better path, unless what it saw was a twin of another name. */
    if (listed && usp_is_same_build(&listed->info, &info) &&
        (!info.path ||
         (*info.path != '/' && strcmp(usp_path_name(info.path), listed->info.name) == 0)))
        info.path = listed->info.path;
    int saved = errno;
    usp_module *module = remember(bucket, now, loaded.id, &info);
    errno = saved;
    return module;
}
