#include "arch/lift.h"

#include "base/blocking.h"

#define WEAKEN(name) extern USP_WEAK const usp_lifter usp_lifter_##name;
USP_EACH_CPU(WEAKEN) /* NOLINT(*-redundant-declaration) */

#define LIST(name) &usp_lifter_##name,

const usp_lifter *usp_lifter_for(const usp_arch *arch) {
    static const usp_lifter *const lifters[] = {USP_EACH_CPU(LIST)};
    for (size_t i = 0; i < USP_COUNT(lifters); i++)
        if (usp_all_archs[i] == arch && lifters[i] && lifters[i]->lift)
            return lifters[i];
    return NULL;
}
