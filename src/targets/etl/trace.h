/* An ETL trace as a source of samples. */
#ifndef USP_TARGETS_ETL_TRACE_H
#define USP_TARGETS_ETL_TRACE_H

#include "base/stream.h"
#include "formats/etl/buffer.h"

#include <unspool/samples.h>

/* As usp_read_samples, with every callback given, and an input that can seek. Messages do not name
 * the file. */
usp_status usp_read_etl(usp_input *input, const usp_read_options *options,
                        usp_read_summary *summary, usp_error *error);

#endif
