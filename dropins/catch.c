/* What `unspool catch` preloads. */
#include <unspool/print.h>

__attribute__((constructor)) static void install(void) {
    (void)usp_install_crash_handler(NULL);
}
