/* backtrace(3), and libunwind's function of the same form. */
#include "original.h"

/* Callers read an int. Converting to one here would keep the call from being a tail call. */
EXPORTED size_t backtrace(void **pcs, int capacity);
EXPORTED size_t unw_backtrace(void **pcs, int capacity) __attribute__((alias("backtrace")));

size_t backtrace(void **pcs, int capacity) {
    return capacity > 0 && is_ready() ? usp_backtrace(pcs, (size_t)capacity) : 0;
}
