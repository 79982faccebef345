/* unspool report */
#include "console.h"
#include "names.h"
#include "output.h"
#include "progress.h"
#include "report_text.h"

#include <inttypes.h>
#include <string.h>

static const char *format = "top", *output_path, *measure = "", *process;
static uint64_t limit = 25, event;
static bool no_inline, no_threads;

static bool keeps_interpreter;

static const option report_options[] = {
    {"--format", OPTION_CHOICE, (void *)&format, "top|folded|pprof|speedscope|flamegraph|json",
     "json prints each sample on a line"},
    {"-o|--output", OPTION_TEXT, (void *)&output_path, "FILE", "instead of standard output"},
    {"--limit", OPTION_NUMBER, &limit, "N", "the number of top functions (25); 0 for all"},
    {"--no-inline", OPTION_FLAG, &no_inline, NULL, "count inlined calls as their callers"},
    {"--no-threads", OPTION_FLAG, &no_threads, NULL, "do not begin stacks with the thread's name"},
    {"--interpreter", OPTION_FLAG, &keeps_interpreter, NULL,
     "keep the native frames of Python's interpreter"},
    {"--event", OPTION_NUMBER, &event, "N", "which event of a perf.data, from 1"},
    {"--measure", OPTION_CHOICE, (void *)&measure, "cpu|heap|allocations",
     "what to show of an ETL trace; heap is what was never freed"},
    {"--process", OPTION_TEXT, (void *)&process, "NAME|PID", "only the samples of this process"},
    {0},
};

typedef struct {
    const char *path;
    usp_profile *profile;
    bool lists_samples;
} report;

static bool is_format(const char *name) {
    return strcmp(format, name) == 0;
}

/* Traces of a whole machine call a thread "app.exe", or "app.exe: worker". */
static bool is_of_process(const usp_sample *sample) {
    uint64_t pid;
    if (parse_number(process, 10, &pid))
        return sample->pid == pid;
    const char *name = sample->thread_name ? sample->thread_name : "";
    size_t length = strlen(process);
    return strncmp(name, process, length) == 0 &&
           (!name[length] || name[length] == ':' || strncmp(name + length, ".exe", 4) == 0);
}

static usp_status add_sample(void *context, const usp_sample *sample, usp_error *error) {
    const report *state = context;
    if (process && !is_of_process(sample))
        return USP_OK;
    if (state->lists_samples)
        print_sample_json(sample);
    return usp_profile_add(state->profile, sample, error);
}

static void warn(void *context, const char *message) {
    char text[2048];
    (void)snprintf(text, sizeof text, "%s: %s", ((const report *)context)->path, message);
    clear_progress();
    report_error(text);
}

static void note_progress(void *context, uint64_t bytes, uint64_t total) {
    (void)context;
    char text[64];
    if (total)
        (void)snprintf(text, sizeof text, "Reading: %.0f%%", 100 * (double)bytes / (double)total);
    else
        (void)snprintf(text, sizeof text, "Reading: %" PRIu64 " MiB", bytes >> 20);
    show_progress(text);
}

static usp_status write_out(void *context, const void *bytes, size_t size) {
    (void)context;
    return fwrite(bytes, 1, size, stdout) == size ? USP_OK : USP_ERROR_IO;
}

static usp_status write_profile(const report *state, usp_unit unit, usp_error *error) {
    usp_write_options options = {.size = sizeof options,
                                 .format = is_format("pprof")        ? USP_PROFILE_PPROF
                                           : is_format("speedscope") ? USP_PROFILE_SPEEDSCOPE
                                           : is_format("flamegraph") ? USP_PROFILE_FLAME_GRAPH
                                                                     : USP_PROFILE_FOLDED,
                                 .unit = unit,
                                 .title = state->path,
                                 .write = output_path ? NULL : write_out,
                                 .path = output_path};
    return usp_profile_write(state->profile, &options, error);
}

static usp_status read_and_report(report *state, const usp_target_options *search,
                                  usp_error *error) {
    usp_read_options options = {.size = sizeof options,
                                .event = (uint32_t)event,
                                .on_sample = add_sample,
                                .on_warning = warn,
                                .on_progress = note_progress,
                                .context = state,
                                .provider = search->provider,
                                .provider_context = search->provider_context,
                                /* It would reorder the places that are listed. */
                                .start_task = wants_explanation() ? NULL : start_thread,
                                .symbolizer = names_symbolizer()};
    static const char *const measures[] = {"", "cpu", "heap", "allocations"};
    while (strcmp(measures[options.measure], measure) != 0)
        options.measure++;
    usp_read_summary read = {.size = sizeof read};
    usp_profile_summary summary = {.size = sizeof summary};
    usp_status status = usp_read_samples(state->path, &options, &read, error);
    clear_progress();
    if (status == USP_OK && !is_format("top") && !state->lists_samples)
        status = write_profile(state, read.unit, error);
    if (status == USP_OK)
        status = usp_profile_summarize(state->profile, &summary, error);
    if (status != USP_OK)
        return status;
    if (process && !summary.count)
        warn(state, "no sample is of the process that --process names");
    if (is_format("top"))
        print_top(&summary, read.unit, limit);
    (void)fflush(stdout);
    for (size_t i = 0; i < summary.module_count; i++)
        report_named_module(summary.modules[i]);
    print_health(is_format("top") ? stdout : stderr, &summary, &read);
    return USP_OK;
}

static int run(const command *self, char **words) {
    word_list operands;
    parse_options(self, words,
                  (const option *const[]){report_options, name_options, search_options, NULL},
                  &operands);
    if (operands.count > 1)
        fail_usage(self, "one file is enough; also given", operands.items[1]);
    report state = {operands.count ? operands.items[0] : "unspool.rec", NULL, is_format("json")};
    if (output_path && strcmp(output_path, "-") == 0)
        output_path = NULL;
    if (output_path && are_one_file(output_path, state.path))
        fail_usage(self, "-o would overwrite the file that is read,", output_path);
    if (output_path && (is_format("top") || state.lists_samples))
        fail_usage(self, "-o needs a --format of folded, pprof, speedscope or flamegraph", NULL);
    if (is_format("pprof") && !output_path && is_terminal(stdout))
        fail_usage(self, "pprof is not text; give a file with -o", NULL);
    usp_target_options search = {0};
    if (!start_names(&search))
        return EXIT_FAILED;
    usp_profile_options options = {sizeof options,
                                   (is_format("pprof") ? USP_PROFILE_LINES : 0U) |
                                       (no_inline ? USP_PROFILE_NO_INLINE : 0U) |
                                       (no_threads ? USP_PROFILE_NO_THREADS : 0U),
                                   names_symbolizer()};
    options.flags |= keeps_interpreter ? USP_PROFILE_INTERPRETER : 0U;
    usp_error error;
    usp_status status = usp_profile_create(&options, &state.profile, &error);
    if (status == USP_OK)
        status = read_and_report(&state, &search, &error);
    if (status != USP_OK)
        report_error(error.message);
    usp_profile_destroy(state.profile);
    finish_names();
    return status == USP_OK ? EXIT_OK : EXIT_FAILED;
}

const command report_command = {
    "report", "[FILE]", "Turn a recording, a perf.data or a trace into a profile",
    "FILE is from 'unspool record' (unspool.rec by default) or 'perf record --call-graph dwarf',\n"
    "an ETL trace, or the text of Apple's sample or spindump. It may be compressed or in a zip;\n"
    "- is standard input. The report ends with the health of the stacks, which goes to standard\n"
    "error with any format but top.",
    run};
