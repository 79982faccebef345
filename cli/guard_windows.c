/* Windows lets no file shrink while it is mapped. */
#include "guard.h"

void start_guard(void) {
}

bool take_file_fault(usp_error *error) {
    (void)error;
    return false;
}
