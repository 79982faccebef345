#include "base/alloc.h"
#include "base/file_source.h"
#include "base/out_of_memory.h"
#include "base/system_windows.h"

#include <io.h>

static usp_status open_handle(const char *path, DWORD access, DWORD sharing, HANDLE *handle,
                              usp_error *error) {
    /* Paths come from dumps, and merely opening a pipe or a device can have effects. */
    if (strncmp(path, "\\\\.\\", 4) == 0 || strncmp(path, "//./", 4) == 0)
        return usp_fail(error, USP_ERROR_FORMAT, "%s: is a pipe or device, not a regular file",
                        path);
    wchar_t *wide = usp_widen_path(path);
    if (!wide)
        return usp_fail_no_memory(error);
    /* Writers are kept out if they can be. If one is there already, only the stamp tells of it. */
    sharing |= FILE_SHARE_READ | FILE_SHARE_DELETE;
    *handle =
        CreateFileW(wide, access, sharing, NULL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    if (*handle == INVALID_HANDLE_VALUE && GetLastError() == ERROR_SHARING_VIOLATION)
        *handle = CreateFileW(wide, access, sharing | FILE_SHARE_WRITE, NULL, OPEN_EXISTING,
                              FILE_FLAG_BACKUP_SEMANTICS, NULL);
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
    usp_status status = open_handle(path, FILE_READ_ATTRIBUTES, 0, &handle, error);
    if (status != USP_OK)
        return status;
    status = identify(handle, path, identity, error);
    CloseHandle(handle);
    return status;
}

static bool stamp_of(HANDLE handle, usp_file_stamp *stamp) {
    FILE_BASIC_INFO times;
    LARGE_INTEGER size;
    if (!GetFileInformationByHandleEx(handle, FileBasicInfo, &times, sizeof times) ||
        !GetFileSizeEx(handle, &size))
        return false;
    *stamp = (usp_file_stamp){(uint64_t)size.QuadPart, 100 * (uint64_t)times.LastWriteTime.QuadPart,
                              100 * (uint64_t)times.ChangeTime.QuadPart};
    return true;
}

static usp_status open_source(usp_file_source *source, const char *path, DWORD sharing,
                              usp_error *error) {
    HANDLE handle;
    usp_status status = open_handle(path, GENERIC_READ, sharing, &handle, error);
    if (status != USP_OK)
        return status;
    *source = (usp_file_source){.handle = (intptr_t)handle};
    stamp_of(handle, &source->stamp);
    status = identify(handle, path, &source->identity, error);
    if (status != USP_OK)
        usp_source_close(source);
    return status;
}

usp_status usp_source_open(usp_file_source *source, const char *path, usp_error *error) {
    return open_source(source, path, 0, error);
}

usp_status usp_file_open_unguarded(usp_file *file, const char *path, usp_error *error) {
    usp_file_source source;
    *file = (usp_file){0};
    usp_status status = open_source(&source, path, FILE_SHARE_WRITE, error);
    return status == USP_OK ? usp_file_from_source(file, &source, path, error) : status;
}

/* Handles are plentiful, and no program closes those that it does not know. */
usp_status usp_source_keep(usp_file_source *source, usp_error *error) {
    (void)source, (void)error;
    return USP_OK;
}

void usp_source_close(usp_file_source *source) {
    CloseHandle((HANDLE)source->handle);
    *source = (usp_file_source){.handle = -1};
}

static bool read_at(HANDLE handle, uint64_t offset, uint8_t *buffer, size_t size) {
    DWORD got;
    for (size_t done = 0; done < size; done += got) {
        OVERLAPPED place = {.Offset = (DWORD)(offset + done),
                            .OffsetHigh = (DWORD)((offset + done) >> 32)};
        if (!ReadFile(handle, buffer + done, (DWORD)usp_min(size - done, 1 << 30), &got, &place) ||
            !got)
            return false;
    }
    return true;
}

bool usp_source_read(const usp_file_source *source, uint64_t offset, void *buffer, size_t size) {
    DWORD kept = GetLastError();
    bool was_read = read_at((HANDLE)source->handle, offset, buffer, size);
    SetLastError(kept);
    return was_read;
}

bool usp_source_stamp(const usp_file_source *source, usp_file_stamp *stamp) {
    DWORD kept = GetLastError();
    bool is_known = stamp_of((HANDLE)source->handle, stamp);
    SetLastError(kept);
    return is_known;
}

static HANDLE handle_of(FILE *stream) {
    return (HANDLE)_get_osfhandle(_fileno(stream));
}

bool usp_stream_stamp(FILE *stream, usp_file_stamp *stamp) {
    return GetFileType(handle_of(stream)) == FILE_TYPE_DISK && stamp_of(handle_of(stream), stamp);
}

bool usp_stream_read_at(FILE *stream, uint64_t offset, void *buffer, size_t size) {
    HANDLE handle = handle_of(stream);
    LARGE_INTEGER position;
    if (!SetFilePointerEx(handle, (LARGE_INTEGER){.QuadPart = 0}, &position, FILE_CURRENT))
        return false;
    bool was_read = read_at(handle, offset, buffer, size);
    return SetFilePointerEx(handle, position, NULL, FILE_BEGIN) && was_read;
}

void *usp_pages_reserve(size_t size) {
    return usp_note_allocation(VirtualAlloc(NULL, size, MEM_RESERVE, PAGE_READWRITE));
}

bool usp_pages_commit(usp_span reserved, size_t offset, size_t size) {
    void *pages = (void *)(reserved.data + offset);
    DWORD kept = GetLastError();
    bool is_committed = VirtualAlloc(pages, size, MEM_COMMIT, PAGE_READWRITE) != NULL;
    SetLastError(kept);
    return is_committed;
}
