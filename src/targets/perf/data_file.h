/* The files that `perf record` writes. */
#ifndef USP_TARGETS_PERF_DATA_FILE_H
#define USP_TARGETS_PERF_DATA_FILE_H

#include "base/stream.h"

#include <unspool/samples.h>

bool usp_is_perf_data(usp_span start);

/* As usp_read_samples, with every callback given. Messages do not name the file. */
usp_status usp_read_perf_data(usp_input *input, const char *path, const usp_read_options *options,
                              usp_read_summary *summary, usp_error *error);

#endif
