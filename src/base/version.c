#include <unspool/version.h>

const char *usp_version(void) {
    return USP_VERSION;
}
