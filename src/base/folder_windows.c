#include "base/folder.h"

#include "base/alloc.h"
#include "base/os.h"
#include "base/system_windows.h"

#include <inttypes.h>
#include <string.h>

static usp_status fail_writing(usp_error *error, const char *path) {
    DWORD code = GetLastError();
    return usp_fail(error, code == ERROR_ACCESS_DENIED ? USP_ERROR_PERMISSION : USP_ERROR_IO,
                    "%s: cannot be written (Windows error %lu)", path, code);
}

/* Returns a value of GetLastError. */
static DWORD get_facts(const char *path, WIN32_FILE_ATTRIBUTE_DATA *facts) {
    wchar_t *wide = usp_widen_path(path);
    DWORD code = !wide                                                      ? ERROR_OUTOFMEMORY
                 : GetFileAttributesExW(wide, GetFileExInfoStandard, facts) ? ERROR_SUCCESS
                                                                            : GetLastError();
    usp_free(wide);
    return code;
}

bool usp_path_modified(const char *path, uint64_t *ns) {
    const uint64_t ticks_before_1970 = 116444736000000000;
    WIN32_FILE_ATTRIBUTE_DATA facts;
    if (get_facts(path, &facts) != ERROR_SUCCESS)
        return false;
    FILETIME time = facts.ftLastWriteTime;
    *ns = (((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime) - ticks_before_1970) * 100;
    return true;
}

usp_status usp_folder_check(const char *path, usp_error *error) {
    WIN32_FILE_ATTRIBUTE_DATA facts;
    DWORD code = get_facts(path, &facts);
    if (code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND)
        return usp_fail(error, USP_ERROR_NOT_FOUND, "%s: no such folder", path);
    if (code != ERROR_SUCCESS)
        return usp_fail_windows(error, code, path);
    if (!(facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY))
        return usp_fail(error, USP_ERROR_ARGUMENT, "%s: is a file; give its folder", path);
    return USP_OK;
}

bool usp_path_is_local(const char *path) {
    if (strncmp(path, "\\\\?\\", 4) == 0)
        path += 4;
    if (!path[0] || path[1] != ':' || (path[2] != '\\' && path[2] != '/'))
        return false;
    const char root[] = {path[0], ':', '\\', '\0'};
    return GetDriveTypeA(root) != DRIVE_REMOTE;
}

char *usp_path_resolve(const char *path) {
    wchar_t *wide = usp_widen_path(path);
    char *resolved = wide ? usp_narrow(wide) : NULL;
    usp_free(wide);
    return resolved;
}

void usp_path_remove(const char *path) {
    wchar_t *wide = usp_widen_path(path);
    if (wide)
        DeleteFileW(wide);
    usp_free(wide);
}

void usp_folder_remove_if_empty(const char *path) {
    wchar_t *wide = usp_widen_path(path);
    if (wide)
        RemoveDirectoryW(wide);
    usp_free(wide);
}

usp_status usp_path_rename(const char *from, const char *to, usp_error *error) {
    wchar_t *wide_from = usp_widen_path(from), *wide_to = usp_widen_path(to);
    usp_status status = USP_OK;
    if (!wide_from || !wide_to)
        status = usp_fail_no_memory(error);
    else if (!MoveFileExW(wide_from, wide_to, MOVEFILE_REPLACE_EXISTING))
        status = fail_writing(error, to);
    usp_free(wide_from);
    usp_free(wide_to);
    return status;
}

void usp_folder_list(const char *path, bool (*visit)(void *context, const char *name),
                     void *context) {
    char *pattern = usp_format_string("%s/*", path);
    wchar_t *wide = pattern ? usp_widen_path(pattern) : NULL;
    WIN32_FIND_DATAW entry;
    HANDLE search = wide ? FindFirstFileW(wide, &entry) : INVALID_HANDLE_VALUE;
    usp_free(wide);
    usp_free(pattern);
    if (search == INVALID_HANDLE_VALUE)
        return;
    for (bool more = true; more;) {
        char *name = usp_narrow(entry.cFileName);
        more = name && visit(context, name) && FindNextFileW(search, &entry);
        usp_free(name);
    }
    FindClose(search);
}

/* Drives and shares cannot be created, so failures are left to show when the file is written. */
usp_status usp_folder_create_for(const char *path, usp_error *error) {
    wchar_t *wide = usp_widen_path(path);
    if (!wide)
        return usp_fail_no_memory(error);
    for (wchar_t *at = wide; *at && (at = wcschr(at + 1, L'\\'));) {
        *at = L'\0';
        CreateDirectoryW(wide, NULL);
        *at = L'\\';
    }
    usp_free(wide);
    return USP_OK;
}

char *usp_folder_for_caches(void) {
    return usp_environment("LOCALAPPDATA");
}

char *usp_environment(const char *name) {
    wchar_t *wide = usp_widen(name);
    DWORD size = wide ? GetEnvironmentVariableW(wide, NULL, 0) : 0;
    wchar_t *value = size ? usp_alloc(size, sizeof *value) : NULL;
    char *text =
        value && GetEnvironmentVariableW(wide, value, size) < size ? usp_narrow(value) : NULL;
    usp_free(value);
    usp_free(wide);
    return text;
}

usp_status usp_scratch_create(usp_scratch_file *file, const char *folder, usp_error *error) {
    static atomic_uint serial;
    file->path =
        usp_format_string("%s/" USP_SCRATCH_PREFIX "%lu-%u-%" PRIx64, folder, GetCurrentProcessId(),
                          atomic_fetch_add(&serial, 1), usp_now_ns());
    if (!file->path)
        return usp_fail_no_memory(error);
    wchar_t *wide = usp_widen_path(file->path);
    usp_status status = wide ? usp_folder_create_for(file->path, error) : usp_fail_no_memory(error);
    if (status == USP_OK) {
        file->handle = (intptr_t)CreateFileW(wide, GENERIC_WRITE, 0, NULL, CREATE_NEW,
                                             FILE_ATTRIBUTE_NORMAL, NULL);
        if (file->handle == -1)
            status = fail_writing(error, folder);
    }
    usp_free(wide);
    if (status != USP_OK)
        usp_free(file->path);
    return status;
}

usp_status usp_scratch_write(usp_scratch_file *file, const void *bytes, size_t size,
                             usp_error *error) {
    DWORD written;
    for (size_t done = 0; done < size; done += written)
        if (!WriteFile((HANDLE)file->handle, (const char *)bytes + done,
                       (DWORD)usp_min(size - done, 1 << 30), &written, NULL))
            return fail_writing(error, file->path);
    return USP_OK;
}

usp_status usp_scratch_close(usp_scratch_file *file, usp_error *error) {
    intptr_t handle = file->handle;
    file->handle = -1;
    return handle == -1 || CloseHandle((HANDLE)handle) ? USP_OK : fail_writing(error, file->path);
}

void usp_scratch_discard(usp_scratch_file *file) {
    usp_scratch_close(file, NULL);
    usp_path_remove(file->path);
    usp_free(file->path);
}

/* Folders cannot be locked, so one mutex serves them all. */
intptr_t usp_folder_lock_for(const char *path) {
    enum { PATIENCE_MS = 2000 };
    (void)path;
    HANDLE lock = CreateMutexW(NULL, FALSE, L"Local\\unspool-folders");
    if (lock)
        WaitForSingleObject(lock, PATIENCE_MS);
    return (intptr_t)lock;
}

void usp_folder_unlock(intptr_t lock) {
    if (!lock)
        return;
    ReleaseMutex((HANDLE)lock);
    CloseHandle((HANDLE)lock);
}
