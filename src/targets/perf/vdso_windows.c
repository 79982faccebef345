#include "targets/perf/kernel.h"

usp_span usp_own_vdso(void) {
    return (usp_span){0};
}
