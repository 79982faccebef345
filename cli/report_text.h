/* What unspool report prints itself. */
#ifndef CLI_REPORT_TEXT_H
#define CLI_REPORT_TEXT_H

#include "output.h"

/* A `limit` of 0 prints every function. */
void print_top(const usp_profile_summary *summary, usp_unit unit, uint64_t limit);
void print_health(FILE *stream, const usp_profile_summary *summary, const usp_read_summary *read);
void print_sample_json(const usp_sample *sample);

#endif
