#include "base/folder.h"

#include "base/alloc.h"
#include "base/os.h"

#include <inttypes.h>
#include <string.h>
#include <windows.h>

enum { PATH_CAPACITY = 2048 };

static bool widen(const char *text, wchar_t wide[PATH_CAPACITY]) {
    return MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, PATH_CAPACITY) > 0;
}

static char *narrow(const wchar_t *wide) {
    int size = WideCharToMultiByte(CP_UTF8, 0, wide, -1, NULL, 0, NULL, NULL);
    char *text = size > 0 ? usp_alloc((size_t)size, 1) : NULL;
    if (text)
        WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, size, NULL, NULL);
    return text;
}

static usp_status fail_writing(usp_error *error, const char *path) {
    DWORD code = GetLastError();
    return usp_fail(error, code == ERROR_ACCESS_DENIED ? USP_ERROR_PERMISSION : USP_ERROR_IO,
                    "%s: cannot be written (Windows error %lu)", path, code);
}

bool usp_path_modified(const char *path, uint64_t *ns) {
    const uint64_t ticks_before_1970 = 116444736000000000;
    wchar_t wide[PATH_CAPACITY];
    WIN32_FILE_ATTRIBUTE_DATA facts;
    if (!widen(path, wide) || !GetFileAttributesExW(wide, GetFileExInfoStandard, &facts))
        return false;
    FILETIME time = facts.ftLastWriteTime;
    *ns = (((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime) - ticks_before_1970) * 100;
    return true;
}

bool usp_path_is_local(const char *path) {
    if (!path[0] || path[1] != ':' || (path[2] != '\\' && path[2] != '/'))
        return false;
    const char root[] = {path[0], ':', '\\', '\0'};
    return GetDriveTypeA(root) != DRIVE_REMOTE;
}

char *usp_path_resolve(const char *path) {
    wchar_t wide[PATH_CAPACITY], full[PATH_CAPACITY];
    DWORD length = widen(path, wide) ? GetFullPathNameW(wide, PATH_CAPACITY, full, NULL) : 0;
    return length && length < PATH_CAPACITY ? narrow(full) : NULL;
}

void usp_path_remove(const char *path) {
    wchar_t wide[PATH_CAPACITY];
    if (widen(path, wide))
        DeleteFileW(wide);
}

void usp_folder_remove_if_empty(const char *path) {
    wchar_t wide[PATH_CAPACITY];
    if (widen(path, wide))
        RemoveDirectoryW(wide);
}

usp_status usp_path_rename(const char *from, const char *to, usp_error *error) {
    wchar_t wide_from[PATH_CAPACITY], wide_to[PATH_CAPACITY];
    if (widen(from, wide_from) && widen(to, wide_to) &&
        MoveFileExW(wide_from, wide_to, MOVEFILE_REPLACE_EXISTING))
        return USP_OK;
    return fail_writing(error, to);
}

void usp_folder_list(const char *path, bool (*visit)(void *context, const char *name),
                     void *context) {
    wchar_t wide[PATH_CAPACITY];
    WIN32_FIND_DATAW entry;
    char *pattern = usp_format_string("%s/*", path);
    HANDLE search =
        pattern && widen(pattern, wide) ? FindFirstFileW(wide, &entry) : INVALID_HANDLE_VALUE;
    usp_free(pattern);
    if (search == INVALID_HANDLE_VALUE)
        return;
    for (bool more = true; more;) {
        char *name = narrow(entry.cFileName);
        more = name && visit(context, name) && FindNextFileW(search, &entry);
        usp_free(name);
    }
    FindClose(search);
}

/* Drives and shares cannot be created, so failures are left to show when the file is written. */
usp_status usp_folder_create_for(const char *path, usp_error *error) {
    wchar_t wide[PATH_CAPACITY];
    if (!widen(path, wide))
        return fail_writing(error, path);
    for (wchar_t *at = wide; *at && (at = wcspbrk(at + 1, L"/\\"));) {
        *at = L'\0';
        CreateDirectoryW(wide, NULL);
        *at = L'\\';
    }
    return USP_OK;
}

char *usp_folder_for_caches(void) {
    return usp_environment("LOCALAPPDATA");
}

char *usp_environment(const char *name) {
    wchar_t wide[PATH_CAPACITY];
    DWORD size = widen(name, wide) ? GetEnvironmentVariableW(wide, NULL, 0) : 0;
    wchar_t *value = size ? usp_alloc(size, sizeof *value) : NULL;
    char *text = value && GetEnvironmentVariableW(wide, value, size) < size ? narrow(value) : NULL;
    usp_free(value);
    return text;
}

usp_status usp_scratch_create(usp_scratch_file *file, const char *folder, usp_error *error) {
    static atomic_uint serial;
    file->path =
        usp_format_string("%s/" USP_SCRATCH_PREFIX "%lu-%u-%" PRIx64, folder, GetCurrentProcessId(),
                          atomic_fetch_add(&serial, 1), usp_now_ns());
    if (!file->path)
        return usp_fail_no_memory(error);
    wchar_t wide[PATH_CAPACITY];
    HANDLE handle = INVALID_HANDLE_VALUE;
    if (usp_folder_create_for(file->path, NULL) == USP_OK && widen(file->path, wide))
        handle = CreateFileW(wide, GENERIC_WRITE, 0, NULL, CREATE_NEW, FILE_ATTRIBUTE_NORMAL, NULL);
    file->handle = (intptr_t)handle;
    if (handle != INVALID_HANDLE_VALUE)
        return USP_OK;
    usp_status status = fail_writing(error, folder);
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
