#include "console.h"
#include "output.h"

int become_preloaded(const char *library, const word_list *program) {
    (void)library, (void)program;
    report_error("Windows cannot preload a library; call usp_install_crash_handler in the program");
    return EXIT_FAILED;
}
