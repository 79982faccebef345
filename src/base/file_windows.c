#include "base/file.h"

#include "base/alloc.h"
#include "base/os.h"
#include "base/system_windows.h"

static usp_status open_handle(const char *path, DWORD access, HANDLE *handle, usp_error *error) {
    /* Paths come from dumps, and merely opening a pipe or a device can have effects. */
    if (strncmp(path, "\\\\.\\", 4) == 0 || strncmp(path, "//./", 4) == 0)
        return usp_fail(error, USP_ERROR_FORMAT, "%s: is a pipe or device, not a regular file",
                        path);
    wchar_t *wide = usp_widen_path(path);
    if (!wide)
        return usp_fail_no_memory(error);
    *handle = CreateFileW(wide, access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                          NULL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    DWORD code = GetLastError();
    usp_free(wide);
    return *handle == INVALID_HANDLE_VALUE ? usp_fail_windows(error, code, path) : USP_OK;
}

static uint64_t join(DWORD high, DWORD low) {
    return (uint64_t)high << 32 | low;
}

static usp_status identify(HANDLE handle, const char *path, usp_file_identity *identity,
                           usp_error *error) {
    BY_HANDLE_FILE_INFORMATION facts;
    if (GetFileType(handle) != FILE_TYPE_DISK)
        return usp_fail(error, USP_ERROR_FORMAT, "%s: is a pipe or device, not a regular file",
                        path);
    if (!GetFileInformationByHandle(handle, &facts))
        return usp_fail_windows(error, GetLastError(), path);
    if (facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY)
        return usp_fail(error, USP_ERROR_FORMAT, "%s: is a folder, not a regular file", path);
    *identity = (usp_file_identity){
        .device = facts.dwVolumeSerialNumber,
        .inode = join(facts.nFileIndexHigh, facts.nFileIndexLow),
        .size = join(facts.nFileSizeHigh, facts.nFileSizeLow),
        .modified_ns =
            100 * join(facts.ftLastWriteTime.dwHighDateTime, facts.ftLastWriteTime.dwLowDateTime),
    };
    return USP_OK;
}

usp_status usp_file_identify(const char *path, usp_file_identity *identity, usp_error *error) {
    HANDLE handle;
    usp_status status = open_handle(path, FILE_READ_ATTRIBUTES, &handle, error);
    if (status != USP_OK)
        return status;
    status = identify(handle, path, identity, error);
    CloseHandle(handle);
    return status;
}

static usp_status copy(usp_file *file, HANDLE handle, size_t size, const char *path,
                       usp_error *error) {
    uint8_t *data = usp_pages_alloc(size);
    if (!data)
        return usp_blame(error, usp_fail_no_memory(error), path);
    file->bytes = (usp_span){data, size};
    file->is_copy = true;
    DWORD got;
    for (size_t done = 0; done < size; done += got) {
        if (!ReadFile(handle, data + done, (DWORD)usp_min(size - done, 1 << 30), &got, NULL))
            return usp_fail_windows(error, GetLastError(), path);
        if (!got)
            return usp_fail(error, USP_ERROR_IO, "%s: it shrank while it was being read", path);
    }
    return USP_OK;
}

static usp_status load(usp_file *file, HANDLE handle, const char *path, usp_error *error) {
    usp_status status = identify(handle, path, &file->identity, error);
    if (status != USP_OK || file->identity.size == 0)
        return status;
    if (file->identity.size > PTRDIFF_MAX)
        return usp_fail(error, USP_ERROR_LIMIT, "%s: too large for a 32-bit process", path);
    size_t size = (size_t)file->identity.size;
    if (usp_file_is_to_be_copied(&file->identity))
        return copy(file, handle, size, path, error);
    HANDLE mapping = CreateFileMappingW(handle, NULL, PAGE_READONLY, 0, 0, NULL);
    const void *data = mapping ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, size) : NULL;
    DWORD code = GetLastError();
    if (mapping)
        CloseHandle(mapping);
    if (!data)
        return usp_fail_windows(error, code, path);
    file->bytes = (usp_span){data, size};
    return USP_OK;
}

usp_status usp_file_open(usp_file *file, const char *path, usp_error *error) {
    *file = (usp_file){0};
    HANDLE handle;
    usp_status status = open_handle(path, GENERIC_READ, &handle, error);
    if (status != USP_OK)
        return status;
    status = load(file, handle, path, error);
    CloseHandle(handle);
    if (status != USP_OK)
        usp_file_close(file);
    return status;
}

void usp_file_close(usp_file *file) {
    if (file->is_copy)
        usp_pages_free((void *)file->bytes.data, file->bytes.size);
    else if (file->bytes.size)
        UnmapViewOfFile(file->bytes.data);
    *file = (usp_file){0};
}
