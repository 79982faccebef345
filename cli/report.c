/* unspool report */
#include "console.h"
#include "names.h"
#include "output.h"
#include "progress.h"
#include "report_filter.h"
#include "report_text.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

static const char *format = "top", *output_path, *measure = "", *baseline_path;
static const char *only_function, *without_function;
static uint64_t limit = 25, event;
static bool no_inline, no_threads, has_full_names, keeps_interpreter;

static const option report_options[] = {
    {"--format", OPTION_CHOICE, (void *)&format,
     "top|folded|pprof|speedscope|flamegraph|firefox|json", "json prints each sample on a line"},
    {"-o|--output", OPTION_TEXT, (void *)&output_path, "FILE", "instead of standard output"},
    {"--limit", OPTION_NUMBER, &limit, "N", "the number of top functions (25); 0 for all"},
    {"--baseline", OPTION_TEXT, (void *)&baseline_path, "FILE",
     "show the change from this one, as top or flamegraph"},
    {"--measure", OPTION_CHOICE, (void *)&measure,
     "allocated|count|peak|leaked|cpu|heap|allocations",
     "what to show of a heap, or of an ETL trace"},
    {"--full-names", OPTION_FLAG, &has_full_names, NULL, "keep template arguments and parameters"},
    {"--no-inline", OPTION_FLAG, &no_inline, NULL, "count inlined calls as their callers"},
    {"--no-threads", OPTION_FLAG, &no_threads, NULL, "do not begin stacks with the thread's name"},
    {"--interpreter", OPTION_FLAG, &keeps_interpreter, NULL,
     "keep the native frames of Python's interpreter"},
    {"--event", OPTION_NUMBER, &event, "N", "which event of a perf.data, from 1"},
    {"--function", OPTION_TEXT, (void *)&only_function, "NAME",
     "only stacks through it; top shows its callers, callees and lines"},
    {"--without", OPTION_TEXT, (void *)&without_function, "NAME",
     "no stacks through this function"},
    {0},
};

typedef struct {
    char name[48];
    uint64_t weight;
} heap_total;

/* One file, and what has been read of it. */
typedef struct {
    const char *path;
    usp_profile *profile;
    usp_read_summary read;
    uint64_t origin_ns, all_weight;
    usp_profile_summary selected; /* Only its count and weight, and before --function. */
    bool has_own_names;
    heap_total heaps[16]; /* The first ones. */
    size_t heap_count;
} report;

static bool is_format(const char *name) {
    return strcmp(format, name) == 0;
}

static usp_measure chosen_measure(void) {
    static const struct {
        const char *word;
        usp_measure measure;
    } words[] = {{"cpu", USP_MEASURE_CPU},
                 {"leaked", USP_MEASURE_HEAP},
                 {"heap", USP_MEASURE_HEAP},
                 {"allocated", USP_MEASURE_ALLOCATIONS},
                 {"allocations", USP_MEASURE_ALLOCATIONS},
                 {"count", USP_MEASURE_COUNT},
                 {"peak", USP_MEASURE_PEAK}};
    for (size_t i = 0; i < COUNT(words); i++)
        if (strcmp(words[i].word, measure) == 0)
            return words[i].measure;
    return USP_MEASURE_DEFAULT;
}

static const char *which_blocks(void) {
    return chosen_measure() == USP_MEASURE_PEAK   ? "at the peak"
           : chosen_measure() == USP_MEASURE_HEAP ? "never freed"
                                                  : "allocated";
}

static void add_to_heap(report *state, const usp_sample *sample) {
    heap_total *heap = state->heaps, *end = heap + state->heap_count;
    while (heap < end && strncmp(heap->name, sample->heap, sizeof heap->name - 1) != 0)
        heap++;
    if (heap == state->heaps + COUNT(state->heaps))
        return;
    if (heap == end)
        (void)snprintf(state->heaps[state->heap_count++].name, sizeof heap->name, "%s",
                       sample->heap);
    heap->weight += sample->weight;
}

static usp_status add_sample(void *context, const usp_sample *sample, usp_error *error) {
    report *state = context;
    if (sample->heap && filters_by_time()) {
        *error = (usp_error){USP_ERROR_ARGUMENT,
                             "a recording of the heap has no times for --from and --to"};
        return error->status;
    }
    state->all_weight += sample->weight;
    if (!passes_filters(sample, &state->origin_ns))
        return USP_OK;
    state->has_own_names |= sample->symbols != NULL;
    state->selected.count += sample->count;
    state->selected.weight += sample->weight;
    if (sample->heap)
        add_to_heap(state, sample);
    uint64_t before = usp_profile_count(state->profile);
    usp_status status = usp_profile_add(state->profile, sample, error);
    if (is_format("json") && usp_profile_count(state->profile) != before)
        print_sample_json(sample);
    return status;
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

static usp_status write_profile(const report *state, const report *baseline, usp_error *error) {
    char title[1024];
    (void)snprintf(title, sizeof title, "%.480s%s%s%s%.480s", state->path,
                   state->heap_count ? ", " : "", state->heap_count ? which_blocks() : "",
                   baseline ? ", against " : "", baseline ? baseline->path : "");
    usp_write_options options = {.size = sizeof options,
                                 .format = is_format("pprof")        ? USP_PROFILE_PPROF
                                           : is_format("speedscope") ? USP_PROFILE_SPEEDSCOPE
                                           : is_format("flamegraph") ? USP_PROFILE_FLAME_GRAPH
                                           : is_format("firefox")    ? USP_PROFILE_FIREFOX
                                                                     : USP_PROFILE_FOLDED,
                                 .unit = state->read.unit,
                                 .title = title,
                                 .write = output_path ? NULL : write_out,
                                 .path = output_path,
                                 .baseline = baseline ? baseline->profile : NULL,
                                 .lost = state->read.lost};
    return usp_profile_write(state->profile, &options, error);
}

static bool shows_details(void) {
    return only_function && is_format("top") && !baseline_path;
}

static usp_status read_profile(report *state, const usp_target_options *search, usp_error *error) {
    /* A main thread has its program's name, which may differ between two builds. */
    usp_profile_options shape = {sizeof shape,
                                 (is_format("pprof") || shows_details() ? USP_PROFILE_LINES : 0U) |
                                     (is_format("firefox") ? USP_PROFILE_TIMELINE : 0U) |
                                     (has_full_names ? 0U : USP_PROFILE_SHORT_NAMES) |
                                     (keeps_interpreter ? USP_PROFILE_INTERPRETER : 0U) |
                                     (no_inline ? USP_PROFILE_NO_INLINE : 0U) |
                                     (no_threads || baseline_path ? USP_PROFILE_NO_THREADS : 0U),
                                 names_symbolizer(), only_function, without_function};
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
                                .symbolizer = names_symbolizer(),
                                .measure = chosen_measure()};
    state->read.size = sizeof state->read;
    state->origin_ns = find_origin(state->path, &options);
    usp_status status = usp_profile_create(&shape, &state->profile, error);
    if (status == USP_OK)
        status = usp_read_samples(state->path, &options, &state->read, error);
    clear_progress();
    return status;
}

static usp_status print_comparison(const report *state, const report *baseline, usp_error *error) {
    usp_profile_summary before = {.size = sizeof before}, after = before;
    const usp_profile_change *changes;
    size_t count;
    usp_status status = usp_profile_summarize(baseline->profile, &before, error);
    if (status == USP_OK)
        status = usp_profile_summarize(state->profile, &after, error);
    if (status == USP_OK)
        status = usp_profile_compare(state->profile, baseline->profile, &changes, &count, error);
    if (status == USP_OK && (before.weight || after.weight))
        print_changes(changes, count, state->read.unit, before.weight, after.weight, limit);
    else if (status == USP_OK)
        print_changes(changes, count, USP_UNIT_EVENTS, before.count, after.count, limit);
    return status;
}

static void print_heaps(const report *state) {
    if (state->heap_count < 2 || only_function || without_function)
        return;
    for (size_t i = 0; i < state->heap_count; i++) {
        printf("%14" PRIu64 " in the heap ", state->heaps[i].weight);
        write_text(stdout, state->heaps[i].name);
        putchar('\n');
    }
}

static usp_status print_functions(const report *state, usp_error *error) {
    usp_profile_summary summary = {.size = sizeof summary};
    usp_profile_details details = {.size = sizeof details};
    usp_status status = shows_details()
                            ? usp_profile_inspect(state->profile, only_function, &details, error)
                            : usp_profile_summarize(state->profile, &summary, error);
    if (status != USP_OK)
        return status;
    const usp_profile_summary *whole = shows_details() ? &state->selected : &summary;
    print_total(whole, state->read.unit, state->heap_count ? which_blocks() : NULL);
    print_heaps(state);
    if (shows_details())
        print_details(&details, whole->weight ? whole->weight : whole->count, whole->weight != 0,
                      limit);
    else
        print_top(&summary, state->heap_count ? state->read.unit : USP_UNIT_EVENTS, limit);
    return USP_OK;
}

static usp_status print_ending(report *state, const char *label, usp_error *error) {
    usp_profile_summary summary = {.size = sizeof summary};
    usp_status status = usp_profile_summarize(state->profile, &summary, error);
    if (status != USP_OK)
        return status;
    FILE *stream = is_format("top") ? stdout : stderr;
    (void)fflush(stdout);
    if (!state->selected.count && missed_filters())
        warn(state, missed_filters());
    else if (state->selected.count && !summary.count)
        warn(
            state,
            only_function
                ? "no stack passes through --function, which takes a whole name or a pattern with *"
                : "every stack passes through --without");
    for (size_t i = 0; i < summary.module_count && !state->has_own_names; i++)
        report_named_module(summary.modules[i]);
    (void)fputs(label, stream);
    print_health(stream, &summary, &state->read, state->all_weight);
    return USP_OK;
}

static usp_status read_and_report(report *state, report *baseline, const usp_target_options *search,
                                  usp_error *error) {
    usp_status status = baseline ? read_profile(baseline, search, error) : USP_OK;
    if (status == USP_OK)
        status = read_profile(state, search, error);
    if (status == USP_OK && baseline && baseline->read.unit != state->read.unit) {
        *error = (usp_error){USP_ERROR_MISMATCH, "the two files measure different things"};
        return error->status;
    }
    if (status == USP_OK && is_format("top"))
        status =
            baseline ? print_comparison(state, baseline, error) : print_functions(state, error);
    else if (status == USP_OK && !is_format("json"))
        status = write_profile(state, baseline, error);
    if (status == USP_OK)
        status = print_ending(state, "", error);
    return status == USP_OK && baseline ? print_ending(baseline, "In the baseline: ", error)
                                        : status;
}

static void check_usage(const command *self, const char *path) {
    if (output_path && (are_one_file(output_path, path) ||
                        (baseline_path && are_one_file(output_path, baseline_path))))
        fail_usage(self, "-o would overwrite the file that is read,", output_path);
    if (is_format("pprof") && !output_path && is_terminal(stdout))
        fail_usage(self, "pprof is not text; give a file with -o", NULL);
    if (baseline_path && !is_format("top") && !is_format("flamegraph"))
        fail_usage(self, "--baseline needs a --format of top or flamegraph", NULL);
    check_filters(self);
}

static int run(const command *self, char **words) {
    word_list operands;
    parse_options(
        self, words,
        (const option *const[]){report_options, filter_options, name_options, search_options, NULL},
        &operands);
    if (operands.count > 1)
        fail_usage(self, "one file is enough, or two with --baseline; also given",
                   operands.items[1]);
    report state = {.path = operands.count ? operands.items[0] : "unspool.rec"};
    report baseline = {.path = baseline_path};
    if (output_path && strcmp(output_path, "-") == 0)
        output_path = NULL;
    check_usage(self, state.path);
    bool is_printed = is_format("top") || is_format("json");
    if (output_path && is_printed && !redirect_output(output_path)) {
        warn(&(report){.path = output_path}, strerror(errno));
        return EXIT_FAILED;
    }
    usp_target_options search = {0};
    if (!start_names(&search))
        return EXIT_FAILED;
    usp_error error;
    usp_status status = read_and_report(&state, baseline_path ? &baseline : NULL, &search, &error);
    if (status != USP_OK)
        report_error(error.message);
    usp_profile_destroy(state.profile);
    usp_profile_destroy(baseline.profile);
    finish_names();
    return status == USP_OK ? EXIT_OK : EXIT_FAILED;
}

const command report_command = {
    "report", "[FILE]", "Turn a recording, a perf.data or a trace into a profile",
    "FILE is from 'unspool record' (unspool.rec by default) or 'perf record' with stacks,\n"
    "an ETL trace, or the text of Apple's sample or spindump. It may be compressed or in a zip;\n"
    "- is standard input. The report ends with the health of the stacks, which goes to standard\n"
    "error with any format but top. In the NAME of a function, * stands for any text.",
    run};
