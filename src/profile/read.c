/* Telling the files of samples apart. */
#include "base/sized.h"
#include "profile/recording.h"
#include "targets/perf/data_file.h"

static void ignore_warning(void *context, const char *message) {
    (void)context, (void)message;
}

static void ignore_progress(void *context, uint64_t bytes, uint64_t total) {
    (void)context, (void)bytes, (void)total;
}

static usp_status read_by_content(usp_input *input, const usp_read_options *options,
                                  usp_read_summary *summary, usp_error *error) {
    usp_span start = usp_input_peek(input, 8);
    if (usp_span_has_prefix(start, USP_LITERAL(USP_RECORDING_MAGIC)))
        return usp_read_recording(input, options, summary, error);
    if (usp_is_perf_data(start))
        return usp_read_perf_data(input, options, summary, error);
    return usp_fail(error, USP_ERROR_FORMAT, "%s",
                    start.size ? "it is neither a recording of unspool's nor a perf.data"
                               : "it is empty");
}

usp_status usp_read_samples(const char *path, const usp_read_options *given,
                            usp_read_summary *summary, usp_error *error) {
    usp_read_options options;
    usp_status status = USP_SIZED_READ(usp_read_options, symbolizer, &options, given, error);
    options.on_warning = options.on_warning ? options.on_warning : ignore_warning;
    options.on_progress = options.on_progress ? options.on_progress : ignore_progress;
    usp_error unwanted;
    error = error ? error : &unwanted;
    usp_read_summary ours = {0};
    usp_input input;
    if (status == USP_OK)
        status = options.on_sample
                     ? usp_input_open(&input, path, error)
                     : usp_fail(error, USP_ERROR_ARGUMENT, "reading needs `on_sample`");
    if (status == USP_OK) {
        const char *name = strcmp(path, "-") == 0 ? "standard input" : path;
        status = usp_blame(error, read_by_content(&input, &options, &ours, error), name);
        status = usp_input_finish(&input, status, name, error);
    }
    if (summary)
        USP_SIZED_WRITE(usp_read_summary, reserved, summary, &ours);
    return status;
}
