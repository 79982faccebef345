/* Apple's reports as sources of stacks. Messages do not name the file. */
#ifndef USP_TARGETS_APPLE_SOURCE_H
#define USP_TARGETS_APPLE_SOURCE_H

#include "formats/apple/report.h"
#include "targets/target.h"

#include <unspool/samples.h>

/* Both change `text`. The second is as usp_read_samples, with every callback given. */
usp_status usp_target_read_apple(usp_target *target, char *text, usp_error *error);
usp_status usp_read_apple_samples(char *text, const usp_read_options *options,
                                  usp_read_summary *summary, usp_error *error);

/* What the two share. */

#define USP_APPLE_CUT \
    "the report is cut before its list of images, so frames may be missing or lack their images, " \
    "and files cannot be checked by UUID"

typedef struct usp_apple_module {
    usp_module_info info;
    char debug_id[34];
} usp_apple_module;

/* `module` points into `image`. */
void usp_apple_describe_image(const usp_apple_image *image, usp_apple_module *module);

/* Apple's tools name an address in a stripped program after the nearest symbol that is left. */
bool usp_apple_name_is_doubtful(const usp_apple_report *report, const usp_apple_frame *frame);

/* Why a stack with this outermost frame ended. */
usp_stop_reason usp_apple_stop(const usp_apple_report *report, const usp_apple_frame *outermost);

#endif
