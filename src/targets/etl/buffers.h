/* Reading a trace's records: all of them as the file has them, and then some, latest first.
 *
 * Each CPU writes a buffer when it is full, so neighbours in the file can be minutes apart. Only
 * the buffers that overlap in time, about one for each CPU, are in memory at once. */
#ifndef USP_TARGETS_ETL_BUFFERS_H
#define USP_TARGETS_ETL_BUFFERS_H

#include "base/stream.h"
#include "formats/etl/record.h"

#include <unspool/samples.h>

typedef struct usp_buffer_place {
    uint64_t latest; /* Of its records of what happens. */
    uint64_t offset;
} usp_buffer_place;

/* Set the first two. Free `places.items`. */
typedef struct usp_etl_buffers {
    usp_input *input;
    const usp_read_options *options; /* For progress. */
    USP_VECTOR(usp_buffer_place) places;
    uint64_t count, damaged;
    bool is_cut;
} usp_etl_buffers;

typedef usp_status (*usp_record_fn)(void *context, const usp_etl_record *record, uint16_t processor,
                                    usp_error *error);

usp_status usp_etl_read_forward(usp_etl_buffers *buffers, usp_record_fn visit, void *context,
                                usp_error *error);

/* After the above. Visits the records from USP_RECORD_SAMPLE on. */
usp_status usp_etl_read_backward(usp_etl_buffers *buffers, usp_record_fn visit, void *context,
                                 usp_error *error);

#endif
