/* unspool record */
#include "console.h"
#include "keep.h"
#include "output.h"
#include "progress.h"
#include "search.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static const char *path = "unspool.rec", *method = "auto";
static uint64_t pid, frequency, stack_bytes, duration_ns;
static bool is_wall, is_heap, waits_for_children, no_keep;

static const option record_options[] = {
    {"-o|--output", OPTION_TEXT, (void *)&path, "FILE", "write the recording here (unspool.rec)"},
    {"-p|--pid", OPTION_NUMBER, &pid, "PID", "sample a process that is running"},
    {"--wall", OPTION_FLAG, &is_wall, NULL, "sample blocked threads too"},
    {"--heap", OPTION_FLAG, &is_heap, NULL, "take a stack at every allocation instead"},
    {"--children", OPTION_FLAG, &waits_for_children, NULL,
     "go on until its children have exited too"},
    {"--no-keep", OPTION_FLAG, &no_keep, NULL, "do not copy its binaries into the cache"},
    {"-F|--frequency", OPTION_NUMBER, &frequency, "HZ", "999 on perf events, and otherwise 99"},
    {"-d|--duration", OPTION_SECONDS, &duration_ns, "S", "stop after this many seconds"},
    {"--method", OPTION_CHOICE, (void *)&method, "auto|perf|suspend",
     "auto takes perf events where they are allowed"},
    {"--stack-bytes", OPTION_NUMBER, &stack_bytes, "N", "the most to copy of each stack"},
    {0},
};

static volatile sig_atomic_t interruption;

static void note_interruption(int number) {
    interruption = number;
    (void)signal(number, note_interruption);
}

static usp_recorder *recorder;
static char earlier_note[1024];

static usp_status open_recording(usp_error *error) {
    usp_unit unit = is_heap ? USP_UNIT_BYTES : is_wall ? USP_UNIT_WALL_NS : USP_UNIT_CPU_NS;
    if (recorder)
        return USP_OK;
    usp_status status = usp_recorder_create(path, unit, &recorder, error);
    if (status == USP_OK && usp_recorder_earlier_file(recorder))
        (void)snprintf(earlier_note, sizeof earlier_note, "the earlier file is now %s",
                       usp_recorder_earlier_file(recorder));
    return status;
}

static usp_status flush_recording(uint64_t lost, usp_error *error) {
    usp_status status = open_recording(error);
    return status == USP_OK ? usp_recorder_flush(recorder, lost, error) : status;
}

static usp_status add_sample(void *finder, const usp_sample *sample, usp_error *error) {
    for (size_t i = 0; !no_keep && !is_heap && i < sample->frame_count; i++) {
        const usp_sample_frame *frame = &sample->frames[i];
        if (!(frame->flags & (USP_FRAME_KERNEL | USP_FRAME_GENERATED)) &&
            (!i || frame->module != frame[-1].module))
            keep_module(finder, frame->module);
    }
    usp_status status = open_recording(error);
    return status == USP_OK ? usp_recorder_add(recorder, sample, error) : status;
}

static usp_status add_name(void *context, usp_module *module, uint64_t offset, const char *name,
                           usp_error *error) {
    (void)context;
    usp_status status = open_recording(error);
    return status == USP_OK ? usp_recorder_name(recorder, module, offset, name, error) : status;
}

static void announce_fallback(const usp_sampler_status *status) {
    static bool is_announced;
    if (!status->fallback || is_announced)
        return;
    is_announced = true;
    (void)fprintf(stderr,
                  "unspool: %s, so it falls back to suspending threads, which is coarser; "
                  "--method perf tells what would help\n",
                  status->fallback);
}

static int32_t tick(void *context, const usp_sampler_status *status) {
    (void)context;
    announce_fallback(status);
    uint64_t elapsed = status->elapsed_ns / 1000000000;
    static bool is_waiting;
    if (status->survivors && !is_waiting) {
        is_waiting = true;
        report_error("it has exited, and its children are still being followed; Ctrl-C ends");
    }
    if (pid) { /* A command has the terminal to itself. */
        char text[96];
        (void)snprintf(text, sizeof text, "%" PRIu64 " samples in %" PRIu64 " s; Ctrl-C ends",
                       status->samples, elapsed);
        show_progress(text);
    }
    return (recorder && flush_recording(status->lost, NULL) != USP_OK) || interruption ||
           (duration_ns && status->elapsed_ns >= duration_ns);
}

static usp_status run_sampler(const char *const *words, usp_finder *finder,
                              usp_sampler_status *status, usp_error *error) {
    usp_sampler_options options = {.size = sizeof options,
                                   .flags = (is_wall ? USP_SAMPLER_WALL : 0U) |
                                            (waits_for_children ? USP_SAMPLER_CHILDREN : 0U),
                                   .method = is_heap                          ? USP_SAMPLER_HEAP
                                             : strcmp(method, "perf") == 0    ? USP_SAMPLER_PERF
                                             : strcmp(method, "suspend") == 0 ? USP_SAMPLER_SUSPEND
                                                                              : USP_SAMPLER_AUTO,
                                   .frequency = (uint32_t)frequency,
                                   .stack_bytes = (uint32_t)stack_bytes,
                                   .pid = (uint32_t)pid,
                                   .command = words,
                                   .on_sample = add_sample,
                                   .on_name = add_name,
                                   .on_tick = tick,
                                   .context = finder,
                                   .provider = usp_finder_provide,
                                   .provider_context = finder,
                                   .heap_library = is_heap ? find_heap_library() : NULL,
                                   .on_module = no_keep ? NULL : keep_module};
    (void)signal(SIGINT, note_interruption);
    (void)signal(SIGTERM, note_interruption);
    usp_status result = usp_sampler_run(&options, status, error);
    clear_progress();
    finish_keeping(finder);
    if (result == USP_OK)
        result = flush_recording(status->lost, error);
    return result == USP_OK && !is_wall && !is_heap
               ? usp_recorder_unseen(recorder, status->unseen_ns, status->gaps, error)
               : result;
}

static void print_advice(const usp_sampler_status *status) {
    enum { NOTABLE_NS = 50000000 };
    if (is_heap && (!status->heap_processes || status->heap_unrecorded))
        (void)fprintf(stderr,
                      "unspool: %s did not load the heap library, or could not reach the recorder. "
                      "That happens to a program that is static, setuid, sandboxed, or built for "
                      "another word size or C library\n",
                      !status->heap_processes        ? "the command"
                      : status->heap_unrecorded == 1 ? "a program that it started"
                                                     : "some programs that it started");
    if (is_heap && status->lost)
        report_error("some calls were not counted, so the leaks and the peak are not exact");
    if (is_heap)
        return;
    if (status->lost)
        report_error("a lower --frequency or --stack-bytes loses fewer");
    if (!status->samples && !is_wall)
        report_error(status->unseen_ns > NOTABLE_NS
                         ? "its CPU time could not be sampled; 'unspool report' tells why"
                         : "it hardly ran; --wall samples blocked threads too");
}

static void print_outcome(const usp_sampler_status *status) {
    (void)fprintf(stderr, "unspool: %" PRIu64 " %s (%" PRIu64 " lost) in %.1f s%s are in ",
                  status->samples, is_heap ? "allocations" : "samples", status->lost,
                  (double)status->elapsed_ns / 1e9,
                  is_heap                              ? ""
                  : status->method == USP_SAMPLER_PERF ? ", on perf events,"
                                                       : ", by suspending threads,");
    write_text(stderr, path);
    (void)fputc('\n', stderr);
    if (*earlier_note)
        report_error(earlier_note);
    print_advice(status);
    bool was_stopped = interruption || (duration_ns && status->elapsed_ns >= duration_ns);
    if (status->survivors && !was_stopped)
        (void)fprintf(stderr,
                      "unspool: %" PRIu32 " of its children %s still running, and no longer "
                      "recorded; --children waits for them\n",
                      status->survivors, status->survivors == 1 ? "is" : "are");
    if (!pid && !status->has_exited && interruption != SIGINT)
        (void)fprintf(stderr, "unspool: the command runs on, as process %" PRIu32 "\n",
                      status->pid);
}

static int record(const char *const *words, usp_finder *finder) {
    usp_error error;
    usp_sampler_status status = {.size = sizeof status};
    /* An earlier recording stays until there is something to replace it with. */
    usp_status result = kind_of_path(path) == PATH_WRITABLE_FILE ? USP_OK : open_recording(&error);
    if (result == USP_OK)
        result = run_sampler(words, finder, &status, &error);
    if (usp_recorder_close(recorder, result == USP_OK ? &error : NULL) != USP_OK ||
        result != USP_OK) {
        report_error(error.message);
        return result == USP_ERROR_ARGUMENT ? EXIT_USAGE : EXIT_FAILED;
    }
    print_outcome(&status);
    return status.exit_status;
}

static int run(const command *self, char **words) {
    word_list operands;
    parse_options(self, words, (const option *const[]){record_options, search_options, NULL},
                  &operands);
    if (!operands.count == !pid)
        fail_usage(self, "give either a command after -- or a process with -p", NULL);
    if (strcmp(path, "-") == 0)
        fail_usage(self, "a recording does not go to standard output; give -o a file", NULL);
    if (is_heap && pid)
        fail_usage(self, "--heap needs a command, since it has to be there from the start", NULL);
    if (is_heap && (is_wall || frequency || stack_bytes || strcmp(method, "auto") != 0))
        fail_usage(self, "--heap takes every allocation, so no option for sampling applies", NULL);
    if (is_heap && !find_heap_library()) {
        report_error(
            "--heap needs Linux, and libunspool-heap.so beside the command or installed with it");
        return EXIT_FAILED;
    }
    const char **line = (const char **)calloc(operands.count + 1, sizeof *line);
    usp_finder *finder = line ? start_search() : NULL;
    for (size_t i = 0; line && i < operands.count; i++)
        line[i] = operands.items[i];
    int status = finder ? record(pid ? NULL : line, finder) : EXIT_FAILED;
    finish_search();
    free((void *)line);
    return status;
}

const command record_command = {
    "record", "[-- COMMAND [ARGUMENT]...]", "Sample the stacks of a program and its children",
    "Sampling ends when the program does, or with Ctrl-C; the exit status is the command's.\n"
    "'unspool report' reads the recording, even after the program has been rebuilt, and\n"
    "'unspool pack' adds the names for another machine.",
    run};
