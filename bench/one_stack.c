/* A program that takes one stack and ends. */
#ifdef WITH_LIBUNWIND
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#else
#include <unspool/unspool.h>
#endif

int main(void) {
    void *pcs[16];
#ifdef WITH_LIBUNWIND
    return unw_backtrace(pcs, 16) < 4;
#else
    return usp_self_init() != USP_OK || usp_backtrace(pcs, 16) < 4;
#endif
}
