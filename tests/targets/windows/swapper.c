/* Works in two DLLs that take turns at one address, each under a caller of its own. */
#include "check.h"

static int work(void) {
    for (DWORD start = GetTickCount(); GetTickCount() - start < 150;)
        continue;
    return 1;
}

static int work_in(const char *name) {
    HMODULE library = LoadLibraryA(name);
    int result = ((int (*)(int (*)(void)))(void *)GetProcAddress(library, "plugin_call"))(work);
    FreeLibrary(library);
    return result;
}

NOINLINE static int use_first(void) {
    return work_in("first.dll") + 1;
}

NOINLINE static int use_second(void) {
    return work_in("second.dll") + 2;
}

int main(void) {
    for (int i = 0; i < 6; i++)
        CHECK(use_first() && use_second());
    return 0;
}
