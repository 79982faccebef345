#include "base/system_windows.h"

#include "base/alloc.h"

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
