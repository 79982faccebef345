/* With -DPLUGIN a DLL that works; without, a program that loads it late and calls it. */
#include <windows.h>

#ifdef PLUGIN

#include "workload.h"

__declspec(dllexport) int plugin_work(void) {
    work_for_a_second();
    return 3;
}

#else

int main(void) {
    Sleep(1000);
    int (*work)(void) = (int (*)(void))GetProcAddress(LoadLibraryA("worker.dll"), "plugin_work");
    return work() + work() != 6;
}

#endif
