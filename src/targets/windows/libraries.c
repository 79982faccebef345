#include "targets/windows/libraries.h"

#include "base/hash.h"
#include "targets/windows/dll_list.h"
#include "targets/windows/memory.h"

enum { BUCKETS = 256, MOST_LIBRARIES = 65536 };

typedef struct library {
    struct library *next;
    usp_module *module;
    _Atomic uint32_t serial; /* Of the latest load that is known to be of this build. */
} library;

static library *_Atomic buckets[BUCKETS]; /* By base, newest first. */
static atomic_uint count;

usp_image_file *usp_windows_open_dll(const usp_module_info *info) {
    usp_image_file *file = usp_image_file_create(false);
    if (!file)
        return NULL;
    file->path = usp_arena_string(&file->arena, info->path);
    bool is_usable =
        file->path && usp_file_open_unguarded(&file->file, info->path, NULL) == USP_OK &&
        usp_image_read(&(usp_image_source){.file = file->file.bytes, .storage = &file->file},
                       &file->arena, &file->image, NULL) == USP_OK &&
        usp_check_identity(info, &file->image, NULL) == USP_OK && !file->image.problem;
    if (is_usable)
        return file;
    usp_image_file_release(file);
    return NULL;
}

static usp_image_file *open_mapped(const usp_module *module) {
    usp_memory memory = {.read = usp_windows_read, .context = GetCurrentProcess()};
    usp_image_file *file = usp_windows_open_dll(&module->info);
    return file ? file : usp_module_mapped_image(module, &memory, NULL);
}

static usp_module *remember(library *_Atomic *bucket, const usp_dll *dll,
                            const usp_module_info *info) {
    for (library *known = atomic_load(bucket); known; known = known->next) {
        const usp_module_info *other = &known->module->info;
        if (other->base == info->base && usp_is_same_build(other, info) &&
            strcmp(other->debug_id, info->debug_id) == 0 && strcmp(other->path, info->path) == 0) {
            atomic_store(&known->serial, dll->serial);
            return known->module;
        }
    }
    usp_module *module =
        atomic_load(&count) < MOST_LIBRARIES ? usp_module_create(info, NULL, true) : NULL;
    library *kept = module ? usp_arena_alloc(&module->arena, 1, sizeof *kept) : NULL;
    if (!kept) {
        usp_module_release(module);
        return NULL;
    }
    atomic_fetch_add(&count, 1);
    module->open_mapped = open_mapped;
    module->keeps_no_files = true;
    kept->module = module;
    atomic_init(&kept->serial, dll->serial);
    kept->next = atomic_load(bucket);
    while (!atomic_compare_exchange_weak(bucket, &kept->next, kept))
        continue;
    return module;
}

/* Another thread may be unloading the DLL, so the system does the reading. */
static USP_NOINLINE usp_module *identify(library *_Atomic *bucket, const usp_dll *dll,
                                         const usp_module *listed) {
    struct {
        usp_mapped_identity identity;
        wchar_t wide[USP_LONGEST_WINDOWS_PATH];
        char path[3 * USP_LONGEST_WINDOWS_PATH + 1];
    } *read = usp_pages_alloc(sizeof *read);
    if (!read)
        return NULL;
    size_t size = usp_windows_read(GetCurrentProcess(), dll->path, read->wide, dll->path_size);
    WideCharToMultiByte(CP_UTF8, 0, read->wide, (int)(size / 2), read->path, sizeof read->path - 1,
                        NULL, NULL);
    usp_module *module = NULL;
    if (usp_windows_identify(GetCurrentProcess(), dll->base, &read->identity) &&
        usp_dll_is_still_loaded(dll)) {
        usp_module_info *info = &read->identity.info;
        bool is_listed = listed && usp_is_same_build(&listed->info, info);
        info->path = !size && is_listed ? listed->info.path : read->path;
        module = remember(bucket, dll, info);
    }
    usp_pages_free(read, sizeof *read);
    return module;
}

usp_module *usp_windows_find_library(uint64_t address, const usp_module *listed, bool is_on_stack) {
    (void)is_on_stack;
    usp_dll dll;
    if (!usp_dll_at(address, &dll))
        return NULL;
    library *_Atomic *bucket = &buckets[usp_hash(dll.base) % BUCKETS];
    for (library *known = atomic_load(bucket); known; known = known->next)
        if (atomic_load(&known->serial) == dll.serial)
            return known->module;
    DWORD kept = GetLastError();
    usp_module *module = identify(bucket, &dll, listed);
    SetLastError(kept);
    return module;
}
