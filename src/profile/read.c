/* Telling the files of samples apart. */
#include "base/contents.h"
#include "base/folder.h"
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

static usp_status read_binary(usp_input *input, const char *path, const usp_read_options *options,
                              usp_read_summary *summary, usp_error *error) {
    usp_span start = usp_input_peek(input, USP_ETL_TELLING_START);
    if (is_recording(start))
        return usp_read_recording(input, options, summary, error);
    if (usp_is_etl(start))
        return options->measure == USP_MEASURE_PEAK
                   ? usp_fail(error, USP_ERROR_UNSUPPORTED,
                              "the peak of an ETL trace's heap cannot be measured")
                   : usp_read_etl(input, options, summary, error);
    if (options->measure)
        return usp_fail(error, USP_ERROR_ARGUMENT,
                        "only a recording of the heap or an ETL trace has a choice of measures");
    return usp_read_perf_data(input, path, options, summary, error);
}

static usp_status read_copy(usp_input *input, const char *path, const usp_read_options *options,
                            usp_read_summary *summary, usp_error *error) {
    usp_input copy;
    usp_status status = usp_input_spool(input, &copy, error);
    if (status == USP_OK)
        status = read_binary(&copy, path, options, summary, error);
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

static usp_status read_by_content(usp_input *input, const char *path,
                                  const usp_read_options *options, usp_read_summary *summary,
                                  usp_error *error) {
    usp_span start = usp_input_peek(input, USP_ETL_TELLING_START);
    if (!start.size)
        return usp_fail(error, USP_ERROR_FORMAT, "it is empty");
    /* A trace is read twice. The others can be read from a pipe while they are being written. */
    if (is_binary(start))
        return (input->size || !usp_is_etl(start) ? read_binary : read_copy)(input, path, options,
                                                                             summary, error);
    usp_status status = usp_input_unpack(input, has_samples, error);
    if (status != USP_OK)
        return status;
    start = usp_input_peek(input, USP_ETL_TELLING_START);
    status = is_binary(start) ? read_copy(input, path, options, summary, error)
                              : read_text(input, options, summary, error);
    if (status == USP_OK && usp_input_damage(input)) {
        summary->is_cut = true;
        options->on_warning(options->context, usp_input_damage(input));
    }
    return status;
}

/* USP_MEASURE_COUNT is USP_MEASURE_ALLOCATIONS with other weights. The context is the caller's
 * options. */
static usp_status count_sample(void *context, const usp_sample *sample, usp_error *error) {
    const usp_read_options *given = context;
    usp_sample counted = *sample;
    counted.weight = usp_max(sample->count, 1);
    return given->on_sample(given->context, &counted, error);
}

static void pass_warning(void *context, const char *message) {
    const usp_read_options *given = context;
    given->on_warning(given->context, message);
}

static void pass_progress(void *context, uint64_t bytes, uint64_t total) {
    const usp_read_options *given = context;
    given->on_progress(given->context, bytes, total);
}

static usp_status read_measure(usp_input *input, const char *path, usp_read_options *given,
                               usp_read_summary *summary, usp_error *error) {
    if (given->measure != USP_MEASURE_COUNT)
        return read_by_content(input, path, given, summary, error);
    usp_read_options options = {.size = sizeof options,
                                .on_sample = count_sample,
                                .on_warning = pass_warning,
                                .on_progress = pass_progress,
                                .context = given,
                                .provider = given->provider,
                                .provider_context = given->provider_context,
                                .measure = USP_MEASURE_ALLOCATIONS};
    usp_status status = read_by_content(input, path, &options, summary, error);
    summary->unit = USP_UNIT_ALLOCATIONS;
    return status;
}

/* `perf record --threads` writes a folder. NULL if `path` is no such folder. */
static char *file_in_folder(const char *path) {
    uint64_t modified_ns;
    char *inner =
        usp_folder_check(path, NULL) == USP_OK ? usp_format_string("%s/data", path) : NULL;
    if (inner && usp_path_modified(inner, &modified_ns))
        return inner;
    usp_free(inner);
    return NULL;
}

usp_status usp_read_samples(const char *path, const usp_read_options *given,
                            usp_read_summary *summary, usp_error *error) {
    usp_read_options options;
    usp_status status = USP_SIZED_READ(usp_read_options, symbolizer, &options, given, error);
    if (status == USP_OK && options.measure > USP_MEASURE_PEAK)
        status = usp_fail(error, USP_ERROR_ARGUMENT, "%u is no usp_measure", options.measure);
    options.on_warning = options.on_warning ? options.on_warning : ignore_warning;
    options.on_progress = options.on_progress ? options.on_progress : ignore_progress;
    usp_error unwanted;
    error = error ? error : &unwanted;
    usp_read_summary ours = {0};
    usp_input input;
    char *inner = status == USP_OK ? file_in_folder(path) : NULL;
    path = inner ? inner : path;
    if (status == USP_OK)
        status = options.on_sample
                     ? usp_input_open(&input, path, error)
                     : usp_fail(error, USP_ERROR_ARGUMENT, "reading needs `on_sample`");
    if (status == USP_OK) {
        const char *name = strcmp(path, "-") == 0 ? "standard input" : path;
        status = usp_blame(error, read_measure(&input, path, &options, &ours, error), name);
        status = usp_input_finish(&input, status, name, error);
    }
    usp_free(inner);
    if (summary)
        USP_SIZED_WRITE(usp_read_summary, reserved, summary, &ours);
    return status;
}
