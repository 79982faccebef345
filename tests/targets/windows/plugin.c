/* A DLL whose frames depend on LOCALS, so that two builds differ. */
#ifndef LOCALS
#define LOCALS 40
#endif

__attribute__((noinline)) static int relay(int (*callback)(void)) {
    volatile char locals[LOCALS] = {1};
    return (callback ? callback() : *(volatile int *)16) + locals[0];
}

/* Crashes without a callback. */
__declspec(dllexport) int plugin_call(int (*callback)(void)) {
    volatile char locals[LOCALS] = {1};
    return relay(callback) + locals[0];
}
