/* The DLLs that the loader has now. Its callback may call into no other DLL, not even the system's,
 * so all that it does is to keep this list. Everything here is lock-free and calls nothing. */
#ifndef USP_TARGETS_WINDOWS_DLL_LIST_H
#define USP_TARGETS_WINDOWS_DLL_LIST_H

#include "base/compiler.h"

#include <windows.h>

enum { USP_MOST_DLLS = 8192 };

/* One load of a DLL. */
typedef struct usp_dll {
    size_t slot;               /* Below USP_MOST_DLLS, and used again after the unloading. */
    uint32_t serial;           /* No other load has the same, and none has 0. */
    const void *stored_serial; /* The same, where it stays for some time after the unloading. */
    uintptr_t base, size;
    uintptr_t path, path_size; /* The loader's own UTF-16, or 0. It goes with the DLL. */
} usp_dll;

/* The callback for LdrRegisterDllNotification. */
void CALLBACK usp_dll_list_notify(ULONG reason, const void *data, void *context);

/* For a DLL that came before the callback. The caller keeps it loaded meanwhile. */
void usp_dll_list_add(uintptr_t base, uintptr_t size);

/* Differs after each change of the list. */
uint32_t usp_dll_list_version(void);

/* No slot from this one on has been used. */
size_t usp_dll_list_end(void);

/* Both are false if there is no such DLL. */
bool usp_dll_in_slot(size_t slot, usp_dll *dll);
bool usp_dll_at(uint64_t address, usp_dll *dll);

bool usp_dll_is_still_loaded(const usp_dll *dll);

#endif
