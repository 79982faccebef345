#include "targets/print/crash.h"

#include "base/import.h"
#include "base/os.h"
#include "base/sized.h"

#include <unspool/self.h>

const char usp_without_crash_names[] =
    "Finding the names failed. `unspool symbolize` can name the lines above.\n";

void usp_print_crash(usp_printer *out, usp_shown_stack *stack, const usp_registers *registers,
                     const char *reason, const char *detail, const uint64_t *address,
                     uint64_t thread) {
    usp_print(out, "\nCrash in thread ");
    usp_print_decimal(out, thread);
    usp_print(out, ": ");
    usp_print(out, reason);
    usp_print(out, detail ? " / " : "");
    usp_print(out, detail ? detail : "");
    if (address) {
        usp_print(out, " at ");
        usp_print_hex(out, *address);
    }
    usp_print(out, "\n");
    usp_take_shown_stack(stack, registers, 0, 0);
    usp_print_offsets(out, stack);
}

usp_status usp_install_crash_handler(const usp_crash_options *given) {
    enum { STANDARD_ERROR = 2, USUAL_TIMEOUT = 30 };
    static usp_mutex installing;
    usp_crash_options options;
    usp_status status = USP_SIZED_READ(usp_crash_options, timeout_seconds, &options, given, NULL);
    if (status == USP_OK)
        status = usp_check_flags("usp_crash_options", options.flags,
                                 USP_CRASH_NO_NAMES | USP_CRASH_NO_NEW_THREADS, NULL);
    if (status == USP_OK)
        status = options.fd < 0 ? USP_ERROR_ARGUMENT : usp_self_init();
    if (status != USP_OK)
        return status;
    options.fd = options.fd ? options.fd : STANDARD_ERROR;
    options.timeout_seconds = options.timeout_seconds ? options.timeout_seconds : USUAL_TIMEOUT;
    if (!(options.flags & USP_CRASH_NO_NAMES))
        usp_import_all();
    usp_mutex_lock(&installing);
    status = usp_host_catch_crashes(&options);
    usp_mutex_unlock(&installing);
    return status;
}
