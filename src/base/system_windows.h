/* Between Win32 and the library: UTF-16 and error codes. */
#ifndef USP_BASE_SYSTEM_WINDOWS_H
#define USP_BASE_SYSTEM_WINDOWS_H

#include "base/error.h"

#include <windows.h>

/* Both return a string for usp_free, or NULL. */
wchar_t *usp_widen(const char *text);
char *usp_narrow(const wchar_t *text);

/* The same for a path to give to the system. It is made absolute, and put into the form that has no
 * limit on its length if it needs that, so that no manifest of the host's is relied on. */
wchar_t *usp_widen_path(const char *path);

/* A function that not every version of a loaded system DLL has, or NULL. Cast it to its type. */
typedef void (*usp_any_function)(void);
usp_any_function usp_system_function(const wchar_t *library, const char *name);

/* Fails with "subject: " and the system's words for `code`, a value of GetLastError. */
usp_status usp_fail_windows(usp_error *error, DWORD code, const char *subject);

#endif
