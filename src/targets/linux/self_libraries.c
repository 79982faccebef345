#include "targets/linux/self_libraries.h"

#include "base/hash.h"
#include "base/text.h"
#include "targets/linux/self_files.h"
#include "targets/linux/self_loader.h"
#include "targets/linux/self_memory.h"
#include "targets/linux/self_modules.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BUCKETS = 256, MOST_LIBRARIES = 65536 };

/* Zero if it is not known. */
typedef struct {
    uint64_t inode, modified_ns;
} file_version;

typedef struct library {
    struct library *next;
    usp_module *module;
    usp_range range;     /* As the loader gives it. */
    uint64_t path_hash;  /* Of the loader's name for it. */
    uint64_t id_address; /* Of the first two words of its build id; or 0. */
    uint32_t id[2];
    file_version version; /* Without an id: builds that differ only in names are alike in memory. */
    usp_sighting sighting;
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

static file_version version_at(const char *path) {
    struct stat status;
    int saved = errno;
    bool exists = path && stat(path, &status) == 0;
    errno = saved;
    if (!exists)
        return (file_version){0};
    return (file_version){status.st_ino, (uint64_t)status.st_mtim.tv_sec * 1000000000 +
                                             (uint64_t)status.st_mtim.tv_nsec};
}

/* The working folder may have changed by the time that the library is named. */
static USP_NOINLINE usp_module *remember_from_here(library *_Atomic *bucket, library made,
                                                   usp_span id, usp_module_info *info) {
    char path[512]; /* This may be a small signal stack. */
    const char *relative = info->path, *rest = relative + (strncmp(relative, "./", 2) ? 0 : 2);
    size_t size = strlen(rest) + 1;
    if (size + 2 < sizeof path && version_at(rest).inode && getcwd(path, sizeof path - size - 1)) {
        size_t length = strlen(path);
        path[length] = '/';
        memcpy(path + length + 1, rest, size);
        info->path = path;
    }
    usp_module *module = remember(bucket, made, id, info);
    info->path = relative;
    return module;
}

const usp_sighting *usp_linux_sighting_of(const usp_module *module) {
    const library *known = atomic_load(&buckets[usp_hash(module->info.base) % BUCKETS]);
    while (known && known->module != module)
        known = known->next;
    return known ? &known->sighting : NULL;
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
    now.version = version_at(*code_id ? NULL : info.path);
    now.sighting.unloads = usp_linux_known_unloads();
    for (const library *known = atomic_load(bucket); known; known = known->next) {
        if (!is_at(known, now.range) || known->path_hash != now.path_hash ||
            !usp_is_same_build(&known->module->info, &info))
            continue;
        if (!now.version.inode || memcmp(&known->version, &now.version, sizeof now.version) == 0)
            return known->module;
        now.sighting.was_replaced |= known->version.inode != now.version.inode;
    }

    /* A refresh may have found a better path, unless what it saw was a twin of another name. */
    if (listed && usp_is_same_build(&listed->info, &info) &&
        (!info.path ||
         (*info.path != '/' && strcmp(usp_path_name(info.path), listed->info.name) == 0)))
        info.path = listed->info.path;
    int saved = errno;
    usp_module *module = info.path && *info.path != '/'
                             ? remember_from_here(bucket, now, loaded.id, &info)
                             : remember(bucket, now, loaded.id, &info);
    errno = saved;
    return module;
}
