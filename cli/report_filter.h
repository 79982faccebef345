/* Choosing the samples of a report by process, thread, heap and time. */
#ifndef CLI_REPORT_FILTER_H
#define CLI_REPORT_FILTER_H

#include "command.h"

extern const option filter_options[];

/* Exits if they contradict each other. */
void check_filters(const command *self);

bool filters_by_time(void);

/* The time of the file's earliest sample; UINT64_MAX if it is not needed, or is to be the first
 * that is read. */
uint64_t find_origin(const char *path, const usp_read_options *options);

bool passes_filters(const usp_sample *sample, uint64_t *origin_ns);

/* What to say if no sample has passed; NULL if there are no filters. */
const char *missed_filters(void);

#endif
