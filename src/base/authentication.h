/* Which bits of this process's return addresses hold an authentication code. */
#ifndef USP_BASE_AUTHENTICATION_H
#define USP_BASE_AUTHENTICATION_H

#include "base/compiler.h"

/* 0 on a CPU without such codes. Their place depends on how the kernel was built. */
static inline uint64_t usp_own_authentication_mask(void) {
#ifdef __aarch64__
    const uint64_t user_address = UINT64_MAX >> 9;
    register uint64_t stripped __asm__("x30") = user_address;
    __asm__("hint #7" : "+r"(stripped)); /* xpaclri */
    return stripped ^ user_address;
#else
    return 0;
#endif
}

#endif
