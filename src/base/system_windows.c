#include "base/system_windows.h"

#include "base/alloc.h"

#include <wchar.h>

wchar_t *usp_widen(const char *text) {
    int count = MultiByteToWideChar(CP_UTF8, 0, text, -1, NULL, 0);
    wchar_t *wide = usp_alloc((size_t)count + 1, sizeof *wide);
    if (wide)
        MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, count);
    return wide;
}

char *usp_narrow(const wchar_t *text) {
    int size = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
    char *narrow = usp_alloc((size_t)size + 1, 1);
    if (narrow)
        WideCharToMultiByte(CP_UTF8, 0, text, -1, narrow, size, NULL, NULL);
    return narrow;
}

/* Takes over `wide`. This also turns slashes round and resolves "..", which the system itself does
 * not do after "\\?\". */
static wchar_t *full_path(wchar_t *wide) {
    DWORD size = wide ? GetFullPathNameW(wide, 0, NULL, NULL) : 0;
    if (!size) /* Not a path, as whoever uses it will find. */
        return wide;
    wchar_t *full = usp_alloc(size, sizeof *full);
    if (full && GetFullPathNameW(wide, size, full, NULL) >= size) { /* The folder has changed. */
        usp_free(full);
        return wide;
    }
    usp_free(wide);
    return full;
}

wchar_t *usp_widen_path(const char *path) {
    enum { LONGEST_PLAIN = MAX_PATH - 13 }; /* A folder must leave room for an 8.3 name. */
    wchar_t *full = full_path(usp_widen(path));
    if (!full || wcslen(full) <= LONGEST_PLAIN || wcsncmp(full, L"\\\\?\\", 4) == 0 ||
        wcsncmp(full, L"\\\\.\\", 4) == 0)
        return full;
    bool is_share = full[0] == L'\\';
    const wchar_t *prefix = is_share ? L"\\\\?\\UNC" : L"\\\\?\\", *rest = full + is_share;
    wchar_t *extended = usp_alloc(wcslen(prefix) + wcslen(rest) + 1, sizeof *extended);
    if (extended)
        wcscat(wcscpy(extended, prefix), rest);
    usp_free(full);
    return extended;
}

usp_any_function usp_system_function(const wchar_t *library, const char *name) {
    HMODULE module = GetModuleHandleW(library);
    return module ? (usp_any_function)GetProcAddress(module, name) : NULL;
}

static usp_status status_of(DWORD code) {
    switch (code) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_NAME:
    case ERROR_INVALID_DRIVE:
        return USP_ERROR_NOT_FOUND;
    case ERROR_ACCESS_DENIED:
    case ERROR_SHARING_VIOLATION:
        return USP_ERROR_PERMISSION;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
        return USP_ERROR_NO_MEMORY;
    default:
        return USP_ERROR_IO;
    }
}

usp_status usp_fail_windows(usp_error *error, DWORD code, const char *subject) {
    wchar_t wide[256];
    char words[3 * USP_COUNT(wide)] = "";
    DWORD length = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, NULL,
                                  code, 0, wide, USP_COUNT(wide), NULL);
    while (length && (wide[length - 1] <= ' ' || wide[length - 1] == '.'))
        length--;
    if (length)
        WideCharToMultiByte(CP_UTF8, 0, wide, (int)length, words, sizeof words - 1, NULL, NULL);
    usp_status status = status_of(code);
    usp_error_set(error, status, "%s (Windows error %lu)", length ? words : "failed", code);
    return usp_blame(error, status, subject);
}
