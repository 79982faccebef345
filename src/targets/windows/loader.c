#include "targets/windows/loader.h"

#include "base/alloc.h"
#include "targets/windows/dll_list.h"
#include "targets/windows/libraries.h"
#include "targets/windows/memory.h"

static struct {
    usp_space *space;
    HMODULE ours;
    usp_mutex refreshing;
    _Atomic uint32_t version; /* Of the list at the last refresh. */
    /* For each slot of the list, the space's module and the load that it stands for. The module is
     * only compared, never followed. */
    struct {
        const usp_module *_Atomic module;
        _Atomic uint32_t serial;
    } listed[USP_MOST_DLLS];
    uintptr_t permanent[5];
} loader;

static bool stands_for(const usp_module *module, const usp_dll *dll) {
    return module && atomic_load(&loader.listed[dll->slot].serial) == dll->serial &&
           atomic_load(&loader.listed[dll->slot].module) == module;
}

/* A module's file is preferred, since another thread may unload a DLL whose frames are in a copy of
 * a stack. */
bool usp_windows_find_loaded(uint64_t address, const usp_module *listed, usp_loaded *loaded) {
    usp_dll dll;
    if (!usp_dll_at(address, &dll))
        return false;
    *loaded = (usp_loaded){.range = {dll.base, (uint64_t)dll.base + dll.size},
                           .is_listed = stands_for(listed, &dll)};
    return true;
}

static bool is_permanent(const usp_dll *dll) {
    for (size_t i = 0; i < USP_COUNT(loader.permanent); i++)
        if (loader.permanent[i] == dll->base)
            return true;
    return false;
}

static usp_status add_module(const usp_dll *dll, usp_error *error) {
    usp_mapped_identity identity;
    if (!usp_windows_identify(GetCurrentProcess(), dll->base, &identity) ||
        identity.info.cpu != USP_HOST_CPU)
        return USP_OK;
    char *path = usp_windows_image_path(GetCurrentProcess(), dll->base);
    if (!path)
        return usp_fail_no_memory(error);
    identity.info.path = path;
    usp_image_file *file = usp_windows_open_dll(&identity.info);
    if (!file)
        usp_image_file_from_memory(path, &loader.space->memory, dll->base, dll->size, &file, NULL);
    usp_module *module = usp_module_create(&identity.info, file, false);
    usp_status status = module ? USP_OK : usp_fail_no_memory(error);
    /* Otherwise some of what was read may be of the next DLL at that address. */
    if (module && usp_dll_is_still_loaded(dll)) {
        module->is_permanent = is_permanent(dll);
        module->is_unloadable = !module->is_permanent;
        status = usp_space_unlist(loader.space, dll->base, dll->size, error);
        if (status == USP_OK)
            status = usp_space_insert(loader.space, module, error);
        atomic_store(&loader.listed[dll->slot].module, status == USP_OK ? module : NULL);
        atomic_store(&loader.listed[dll->slot].serial, dll->serial);
    }
    usp_module_release(module);
    usp_image_file_release(file);
    usp_free(path);
    return status == USP_ERROR_NO_MEMORY ? status : USP_OK;
}

static usp_status drop_unloaded(usp_error *error) {
    usp_status status = USP_OK;
    usp_module *module;
    for (uint64_t from = 0;
         status == USP_OK && (module = usp_space_next_listed(loader.space, from));) {
        usp_dll dll;
        if (module->is_unloadable &&
            !(usp_dll_at(module->info.base, &dll) && stands_for(module, &dll)))
            status = usp_space_unlist(loader.space, module->info.base, 1, error);
        from = module->info.base + 1;
        usp_module_release(module);
    }
    return status;
}

static usp_status add_loaded(usp_error *error) {
    usp_status status = USP_OK;
    for (size_t slot = 0; status == USP_OK && slot < usp_dll_list_end(); slot++) {
        usp_dll dll;
        if (!usp_dll_in_slot(slot, &dll) || !usp_dll_at(dll.base, &dll))
            continue;
        usp_pin listed = usp_map_pin(&loader.space->modules, dll.base);
        bool is_listed = stands_for(listed.module, &dll);
        usp_unpin(&listed);
        if (!is_listed)
            status = add_module(&dll, error);
    }
    return status;
}

/* This takes no lock of the loader's, so it may be called from DllMain. */
usp_status usp_windows_refresh(usp_error *error) {
    if (atomic_load(&loader.version) == usp_dll_list_version())
        return USP_OK;
    DWORD kept = GetLastError();
    usp_mutex_lock(&loader.refreshing);
    uint32_t version = usp_dll_list_version();
    usp_status status = drop_unloaded(error);
    if (status == USP_OK)
        status = add_loaded(error);
    if (status == USP_OK)
        atomic_store(&loader.version, version);
    usp_mutex_unlock(&loader.refreshing);
    usp_space_reclaim_own(loader.space);
    SetLastError(kept);
    return status;
}

static void list_mapped_images(void) {
    MEMORY_BASIC_INFORMATION region;
    for (uint64_t at = 0; usp_windows_region(GetCurrentProcess(), at, &region);
         at = usp_region_end(&region)) {
        /* The reference keeps it loaded until it is in the list, so its unloading is not missed. */
        HMODULE held;
        if (region.Type != MEM_IMAGE || region.AllocationBase != region.BaseAddress ||
            !GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, region.BaseAddress, &held))
            continue;
        usp_mapped_identity identity;
        if (usp_windows_identify(GetCurrentProcess(), at, &identity))
            usp_dll_list_add((uintptr_t)at, (uintptr_t)identity.info.length);
        FreeLibrary(held);
    }
}

usp_status usp_follow_loader(usp_space *space, usp_error *error) {
    typedef void(CALLBACK * notify_fn)(ULONG reason, const void *data, void *context);
    typedef LONG(NTAPI * register_fn)(ULONG flags, notify_fn notify, void *context, void **cookie);
    register_fn subscribe =
        (register_fn)usp_system_function(L"ntdll.dll", "LdrRegisterDllNotification");
    /* The callback must outlive a FreeLibrary of the DLL that holds it. */
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       (const wchar_t *)&loader, &loader.ours);
    static void *cookie;
    if (!cookie && (!subscribe || subscribe(0, usp_dll_list_notify, NULL, &cookie) < 0))
        return usp_fail(error, USP_ERROR_UNSUPPORTED, "the loader does not announce its modules");
    const wchar_t *never_unloaded[] = {NULL, L"ntdll.dll", L"kernel32.dll", L"kernelbase.dll"};
    for (size_t i = 0; i < USP_COUNT(never_unloaded); i++)
        loader.permanent[i] = (uintptr_t)GetModuleHandleW(never_unloaded[i]);
    loader.permanent[USP_COUNT(never_unloaded)] = (uintptr_t)loader.ours;
    loader.space = space;
    list_mapped_images();
    return usp_windows_refresh(error);
}
