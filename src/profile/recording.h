/* The recording format; docs/recording-format.md is its definition. */
#ifndef USP_PROFILE_RECORDING_H
#define USP_PROFILE_RECORDING_H

#include "base/stream.h"

#include <unspool/samples.h>

#define USP_RECORDING_MAGIC "UNSPOOLR"

enum {
    USP_RECORDING_MAJOR = 1,
    USP_RECORDING_MINOR = 2,
    USP_RECORDING_HEADER = 16,
    USP_RECORDING_DEPTH = 1 << 16
};

typedef enum usp_recorded {
    USP_RECORDED_MODULE = 1,
    USP_RECORDED_FRAME = 2,
    USP_RECORDED_STACK = 3,
    USP_RECORDED_THREAD = 4,
    USP_RECORDED_SAMPLE = 5,
    USP_RECORDED_NAME = 6,
    USP_RECORDED_LOST = 7,
    USP_RECORDED_END = 8,
    USP_RECORDED_UNSEEN = 9,
    USP_RECORDED_ALLOCATIONS = 10,
    USP_RECORDED_TEXT = 11,
    USP_RECORDED_SYMBOLS = 12,
    USP_RECORDED_DEFLATED = 13
} usp_recorded;

/* The type of the next record; 0 if there is no whole one. */
uint64_t usp_next_record(usp_input *input, usp_reader *body);

/* As usp_read_samples, with every callback given. Messages do not name the file. */
usp_status usp_read_recording(usp_input *input, const usp_read_options *options,
                              usp_read_summary *summary, usp_error *error);

#endif
