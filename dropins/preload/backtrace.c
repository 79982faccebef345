/* backtrace(3), and libunwind's function of the same form. */
#include "original.h"

/* Callers read an int. Converting to one here would keep the call from being a tail call. */
EXPORTED size_t backtrace(void **pcs, int capacity);
EXPORTED size_t unw_backtrace(void **pcs, int capacity);

static size_t take_stack(void **pcs, int capacity) {
    return capacity > 0 && is_ready() ? usp_backtrace(pcs, (size_t)capacity) : 0;
}

size_t unw_backtrace(void **pcs, int capacity) {
    return take_stack(pcs, capacity);
}

size_t backtrace(void **pcs, int capacity) {
    static original real = {.name = "backtrace"};
    any_function function = has_registered_frames ? find_original(&real, CALLER()) : NULL;
    if (function)
        return ((size_t(*)(void **, int))function)(pcs, capacity);
    return take_stack(pcs, capacity);
}

_Atomic bool has_registered_frames;

/* NOLINTBEGIN(*-reserved-identifier, cert-dcl*) */
EXPORTED void __register_frame(void *records);

void __register_frame(void *records) {
    static original real = {.name = "__register_frame"};
    any_function function = find_original(&real, CALLER());
    has_registered_frames = true;
    if (function)
        ((void (*)(void *))function)(records);
}
/* NOLINTEND(*-reserved-identifier, cert-dcl*) */
