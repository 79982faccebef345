/* What unspool report prints itself. */
#ifndef CLI_REPORT_TEXT_H
#define CLI_REPORT_TEXT_H

#include "output.h"

/* A `limit` of 0 prints every function. */
/* `blocks` is NULL for samples, or else says which blocks of a heap these are. */
void print_total(const usp_profile_summary *summary, usp_unit unit, const char *blocks);
void print_top(const usp_profile_summary *summary, usp_unit unit, uint64_t limit);
void print_details(const usp_profile_details *details, uint64_t whole, bool has_weights,
                   uint64_t limit);
void print_changes(const usp_profile_change *changes, size_t count, usp_unit unit, uint64_t before,
                   uint64_t after, uint64_t limit);
/* `all_weight` is of all samples in the file. */
void print_health(FILE *stream, const usp_profile_summary *summary, const usp_read_summary *read,
                  uint64_t all_weight);
void print_sample_json(const usp_sample *sample);

#endif
