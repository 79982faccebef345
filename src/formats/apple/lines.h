/* The lines of Apple's text reports that list a frame or an image. Each function is false for any
 * other line, and keeps its strings in the report. */
#ifndef USP_FORMATS_APPLE_LINES_H
#define USP_FORMATS_APPLE_LINES_H

#include "formats/apple/report.h"

bool usp_apple_crash_frame(usp_apple_report *report, const char *line, usp_apple_frame *frame);

/* The line begins with the count. */
bool usp_apple_tree_frame(usp_apple_report *report, const char *line, usp_apple_frame *frame);

bool usp_apple_image_line(usp_apple_report *report, const char *line, usp_apple_image *image);

#endif
