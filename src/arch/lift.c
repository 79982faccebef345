#include "arch/lift.h"

#define LIST(name) &usp_lifter_##name,

const usp_lifter *usp_lifter_for(const usp_arch *arch) {
    static const usp_lifter *const lifters[] = {USP_EACH_CPU(LIST)};
    for (size_t i = 0; i < USP_COUNT(lifters); i++)
        if (usp_all_archs[i] == arch && lifters[i]->lift)
            return lifters[i];
    return NULL;
}
