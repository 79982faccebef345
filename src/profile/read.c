/* Telling the files of samples apart. */
#include "base/contents.h"
#include "base/sized.h"
#include "base/unpack.h"
#include "profile/recording.h"
#include "targets/apple/source.h"
#include "targets/etl/trace.h"
#include "targets/perf/data_file.h"

static void ignore_warning(void *context, const char *message) {
    (void)context, (void)message;
}

static void ignore_progress(void *context, uint64_t bytes, uint64_t total) {
    (void)context, (void)bytes, (void)total;
}

static bool is_recording(usp_span start) {
    return usp_span_has_prefix(start, USP_LITERAL(USP_RECORDING_MAGIC));
}

static bool is_binary(usp_span start) {
    return is_recording(start) || usp_is_perf_data(start) || usp_is_etl(start);
}

static bool has_samples(usp_span start) {
    char *text = is_binary(start) ? NULL : usp_decode_text(start);
    bool is_report = text && usp_is_apple_report(text);
    usp_free(text);
    return is_report || is_binary(start);
}

static usp_status read_binary(usp_input *input, const usp_read_options *options,
                              usp_read_summary *summary, usp_error *error) {
    usp_span start = usp_input_peek(input, USP_ETL_TELLING_START);
    if (usp_is_etl(start))
        return usp_read_etl(input, options, summary, error);
    if (options->measure)
        return usp_fail(error, USP_ERROR_ARGUMENT, "only an ETL trace has a choice of measures");
    return is_recording(start) ? usp_read_recording(input, options, summary, error)
                               : usp_read_perf_data(input, options, summary, error);
}

static usp_status read_copy(usp_input *input, const usp_read_options *options,
                            usp_read_summary *summary, usp_error *error) {
    usp_input copy;
    usp_status status = usp_input_spool(input, &copy, error);
    if (status == USP_OK)
        status = read_binary(&copy, options, summary, error);
    return usp_input_finish(&copy, status, "its temporary copy", error);
}

static usp_status read_text(usp_input *input, const usp_read_options *options,
                            usp_read_summary *summary, usp_error *error) {
    char *text;
    usp_status status = usp_input_keep_text(input, &text, error);
    if (status != USP_OK)
        return status;
    status = usp_is_apple_report(text)
                 ? usp_read_apple_samples(text, options, summary, error)
                 : usp_input_fail_unknown(input,
                                          "neither a recording of unspool's nor a perf.data, an "
                                          "ETL trace, or the text of sample or spindump",
                                          error);
    usp_free(text);
    return status;
}

static usp_status read_by_content(usp_input *input, const usp_read_options *options,
                                  usp_read_summary *summary, usp_error *error) {
    usp_span start = usp_input_peek(input, USP_ETL_TELLING_START);
    if (!start.size)
        return usp_fail(error, USP_ERROR_FORMAT, "it is empty");
    /* A trace is read twice. The others can be read from a pipe while they are being written. */
    if (is_binary(start))
        return (input->size || !usp_is_etl(start) ? read_binary : read_copy)(input, options,
                                                                             summary, error);
    usp_status status = usp_input_unpack(input, has_samples, error);
    if (status != USP_OK)
        return status;
    start = usp_input_peek(input, USP_ETL_TELLING_START);
    status = (is_binary(start) ? read_copy : read_text)(input, options, summary, error);
    if (status == USP_OK && usp_input_damage(input)) {
        summary->is_cut = true;
        options->on_warning(options->context, usp_input_damage(input));
    }
    return status;
}

usp_status usp_read_samples(const char *path, const usp_read_options *given,
                            usp_read_summary *summary, usp_error *error) {
    usp_read_options options;
    usp_status status = USP_SIZED_READ(usp_read_options, symbolizer, &options, given, error);
    if (status == USP_OK && options.measure > USP_MEASURE_ALLOCATIONS)
        status = usp_fail(error, USP_ERROR_ARGUMENT, "%u is no usp_measure", options.measure);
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
