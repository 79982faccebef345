/* Workflows that read, take and write samples. */
#include "faults.h"

#include <inttypes.h>
#include <poll.h>

static usp_finder *finder;
static usp_symbolizer *symbolizer;
static usp_profile *profile;
static usp_recorder *recorder;
static size_t sample_count;

void finish_profiles(void) {
    usp_recorder_close(recorder, NULL);
    usp_profile_destroy(profile);
    usp_symbolizer_destroy(symbolizer);
    usp_finder_destroy(finder);
    recorder = NULL, profile = NULL, symbolizer = NULL, finder = NULL;
    sample_count = 0;
}

static usp_status digest(void *sum, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        *(uint64_t *)sum = *(uint64_t *)sum * 1000003 + ((const uint8_t *)bytes)[i];
    return USP_OK;
}

static uint64_t digest_frames(const usp_sample *sample, size_t first) {
    uint64_t sum = 0;
    for (size_t i = first; i < sample->frame_count; i++) {
        const usp_sample_frame *frame = &sample->frames[i];
        usp_module_info module = {.size = sizeof module, .code_id = ""};
        if (frame->module)
            usp_module_describe(frame->module, &module);
        digest(&sum, &frame->offset, sizeof frame->offset);
        digest(&sum, module.code_id, strlen(module.code_id));
        digest(&sum, frame->name, frame->name ? strlen(frame->name) : 0);
    }
    return sum;
}

static usp_status answer_sample(void *key, const usp_sample *sample, usp_error *error) {
    (void)error;
    answer(key, sample_count++, false, "%s %s %" PRIx64, sample->thread_name,
           usp_stop_reason_name(sample->stop), digest_frames(sample, 0));
    return USP_OK;
}

static usp_status keep_sample(void *key, const usp_sample *sample, usp_error *error) {
    answer_sample(key, sample, error);
    TRY(usp_recorder_add(recorder, sample, error));
    return usp_profile_add(profile, sample, error);
}

/* The first sample still waits for it, but the allocations keep their order. */
static usp_status run_at_once(void *context, usp_task_fn run, void *task) {
    (void)context;
    run(task);
    return USP_OK;
}

static usp_status read_all(const char *path, usp_sample_fn on_sample, usp_error *error) {
    usp_read_options options = {.size = sizeof options,
                                .on_sample = on_sample,
                                .context = on_sample == keep_sample ? "sample" : "recorded",
                                .provider = usp_finder_provide,
                                .provider_context = finder,
                                .start_task = run_at_once};
    usp_read_summary summary = {.size = sizeof summary};
    TRY(usp_read_samples(path, &options, &summary, error));
    answer("cut", sample_count, false, "%u", summary.is_cut);
    return USP_OK;
}

static usp_status write_each_format(usp_error *error) {
    usp_profile_summary summary = {.size = sizeof summary};
    TRY(usp_profile_summarize(profile, &summary, error));
    bool lacks_names = false;
    for (size_t i = 0; i < summary.module_count; i++) {
        usp_symbols_info info = {.size = sizeof info};
        usp_symbolizer_describe(symbolizer, summary.modules[i], &info);
        lacks_names |= info.status == USP_ERROR_NO_MEMORY;
    }
    answer("functions", 0, lacks_names, "%zu", summary.function_count);
    for (usp_profile_format format = 0; format <= USP_PROFILE_FLAME_GRAPH; format++) {
        uint64_t sum = 0;
        usp_write_options options = {sizeof options, format, .write = digest, .context = &sum};
        TRY(usp_profile_write(profile, &options, error));
        answer("format", format, lacks_names, "%" PRIx64, sum);
    }
    return USP_OK;
}

/* A perf.data or recording goes into a profile of each format, and through a new recording. */
usp_status run_report(char **arguments, usp_error *error) {
    finish_profiles();
    usp_finder_options places = {.size = sizeof places, .flags = USP_FINDER_NO_SYSTEM_FOLDER};
    TRY(usp_finder_create(&places, &finder, error));
    usp_symbolizer_options names = {sizeof names, 0, usp_finder_provide, finder};
    TRY(usp_symbolizer_create(&names, &symbolizer, error));
    usp_profile_options options = {sizeof options, USP_PROFILE_LINES, symbolizer};
    TRY(usp_profile_create(&options, &profile, error));
    (void)remove("copy.rec"); /* Or each that a fault left unfinished would be kept. */
    TRY(usp_recorder_create("copy.rec", USP_UNIT_CPU_NS, &recorder, error));
    TRY(read_all(arguments[0], keep_sample, error));
    usp_recorder *closing = recorder;
    recorder = NULL;
    TRY(usp_recorder_close(closing, error));
    TRY(read_all("copy.rec", answer_sample, error));
    return write_each_format(error);
}

/* Ends the sampling once each of the three threads has been seen. */
static usp_status take_sample(void *seen, const usp_sample *sample, usp_error *error) {
    (void)error;
    uint32_t *threads = seen;
    for (size_t i = 0; i < sample_count; i++)
        if (threads[i] == sample->thread_id)
            return USP_OK;
    threads[sample_count++] = sample->thread_id;
    answer("thread", sample->thread_id, false, "%s %" PRIx64, usp_stop_reason_name(sample->stop),
           digest_frames(sample, 1));
    return sample_count == 3 ? USP_ERROR_LIMIT : USP_OK;
}

usp_status run_sampler(char **arguments, usp_error *error) {
    uint32_t threads[3];
    usp_sampler_options options = {.size = sizeof options,
                                   .flags = USP_SAMPLER_WALL,
                                   .frequency = 2000,
                                   .pid = (uint32_t)atoi(arguments[0]),
                                   .on_sample = take_sample,
                                   .context = threads};
    sample_count = 0;
    usp_status status = usp_sampler_run(&options, NULL, error);
    return status == USP_ERROR_LIMIT ? USP_OK : status;
}

int __real_poll(struct pollfd *files, nfds_t count, int timeout_ms);

/* The sampler would let samples gather for far longer than one takes. */
int __wrap_poll(struct pollfd *files, nfds_t count, int timeout_ms) {
    return __real_poll(files, count, timeout_ms > 1 ? 1 : timeout_ms);
}

/* Wherever the loop was interrupted, and whatever the kernel was doing, its callers are the same.
 */
static usp_status take_first_sample(void *context, const usp_sample *sample, usp_error *error) {
    (void)context, (void)error;
    size_t first = 0;
    while (first < sample->frame_count && sample->frames[first].flags & USP_FRAME_KERNEL)
        first++;
    answer("sample", 0, false, "%s %s %" PRIx64, sample->thread_name,
           usp_stop_reason_name(sample->stop), digest_frames(sample, first + 1));
    return USP_ERROR_LIMIT;
}

/* A process that spins. Running out of memory must not pass for a lack of perf events. */
usp_status run_perf_events(char **arguments, usp_error *error) {
    usp_sampler_options options = {.size = sizeof options,
                                   .frequency = 2000,
                                   .pid = (uint32_t)atoi(arguments[0]),
                                   .on_sample = take_first_sample};
    usp_sampler_status sampling = {.size = sizeof sampling};
    usp_status status = usp_sampler_run(&options, &sampling, error);
    if (status != USP_ERROR_LIMIT)
        return status;
    answer("method", 0, false, "%u", sampling.method);
    return USP_OK;
}
