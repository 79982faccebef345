#include "targets/windows/loader.h"

#include "base/alloc.h"
#include "space/locate.h"
#include "targets/windows/memory.h"

/* The file rather than the mapping, because a handle to a module outlives its unloading, and
 * because MinGW's section names are not mapped. It is not shared through the cache of images,
 * which would keep it locked against a rebuild. */
static usp_image_file *open_file(const usp_module_info *info) {
    usp_image_file *file = usp_image_file_create(false);
    if (!file)
        return NULL;
    file->path = usp_arena_string(&file->arena, info->path);
    bool is_usable =
        file->path && usp_file_open(&file->file, info->path, NULL) == USP_OK &&
        usp_image_read(&(usp_image_source){.file = file->file.bytes, .storage = &file->file},
                       &file->arena, &file->image, NULL) == USP_OK &&
        usp_check_identity(info, &file->image, NULL) == USP_OK && !file->image.problem;
    if (is_usable)
        return file;
    usp_image_file_release(file);
    return NULL;
}

static bool add_image(usp_space *space, void *base) {
    usp_mapped_identity identity;
    if (!usp_windows_identify(GetCurrentProcess(), (uintptr_t)base, &identity) ||
        identity.info.cpu != space->arch->cpu)
        return true;
    wchar_t wide[1024] = L"";
    GetModuleFileNameW(base, wide, USP_COUNT(wide) - 1);
    char *path = usp_narrow(wide);
    if (!path)
        return false;
    identity.info.path = path;
    usp_image_file *file = open_file(&identity.info);
    if (!file)
        usp_image_file_from_memory(path, &space->memory, identity.info.base, identity.info.length,
                                   &file, NULL);
    usp_module *module = usp_module_create(&identity.info, file, false);
    bool has_memory = module && usp_space_insert(space, module, NULL) != USP_ERROR_NO_MEMORY;
    usp_module_release(module);
    usp_image_file_release(file);
    usp_free(path);
    return has_memory;
}

static usp_status add_mapped_images(usp_space *space, usp_error *error) {
    MEMORY_BASIC_INFORMATION region;
    bool has_memory = true;
    for (uint64_t at = 0; has_memory && usp_windows_region(GetCurrentProcess(), at, &region);
         at = usp_region_end(&region)) {
        if (region.Type != MEM_IMAGE || region.AllocationBase != region.BaseAddress)
            continue;
        usp_module *known = usp_space_module_at(space, at);
        /* The reference keeps it loaded until it is in the space, so its unloading is not missed.
         */
        HMODULE held;
        if (!known &&
            GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, region.BaseAddress, &held)) {
            has_memory = add_image(space, held);
            FreeLibrary(held);
        }
        usp_module_release(known);
    }
    return has_memory ? USP_OK : usp_fail_no_memory(error);
}

/* LDR_DLL_NOTIFICATION_DATA, which no header of the SDK declares. */
typedef struct {
    ULONG flags;
    const void *path, *name;
    void *base;
    ULONG size;
} notification;

typedef void(CALLBACK *notify_fn)(ULONG reason, const notification *data, void *context);

static void CALLBACK on_notification(ULONG reason, const notification *data, void *space) {
    enum { LOADED = 1 };
    DWORD kept = GetLastError();
    usp_space_remove(space, (uintptr_t)data->base, data->size, NULL);
    if (reason == LOADED)
        (void)add_image(space, data->base);
    SetLastError(kept);
}

usp_status usp_follow_loader(usp_space *space, usp_error *error) {
    typedef LONG(NTAPI * register_fn)(ULONG flags, notify_fn notify, void *context, void **cookie);
    register_fn subscribe =
        (register_fn)usp_system_function(L"ntdll.dll", "LdrRegisterDllNotification");
    /* The callback must outlive a FreeLibrary of the DLL that holds it. */
    static HMODULE ours;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       (const wchar_t *)&ours, &ours);
    static void *cookie;
    if (!cookie && (!subscribe || subscribe(0, on_notification, space, &cookie) < 0))
        return usp_fail(error, USP_ERROR_UNSUPPORTED, "the loader does not announce its modules");
    return add_mapped_images(space, error);
}
