/* unspool record */
#include "console.h"
#include "output.h"
#include "progress.h"
#include "search.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static const char *path = "unspool.rec", *method = "auto";
static uint64_t pid, frequency, stack_bytes, seconds;
static bool is_wall;

static const option record_options[] = {
    {"-o|--output", OPTION_TEXT, (void *)&path, "FILE", "write the recording here (unspool.rec)"},
    {"-p|--pid", OPTION_NUMBER, &pid, "PID", "sample a process that is running"},
    {"--wall", OPTION_FLAG, &is_wall, NULL, "sample blocked threads too"},
    {"-F|--frequency", OPTION_NUMBER, &frequency, "HZ", "999 on perf events, and otherwise 99"},
    {"-d|--duration", OPTION_NUMBER, &seconds, "S", "stop after this many seconds"},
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
    usp_unit unit = is_wall ? USP_UNIT_WALL_NS : USP_UNIT_CPU_NS;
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

static usp_status add_sample(void *context, const usp_sample *sample, usp_error *error) {
    (void)context;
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
    if (pid) { /* A command has the terminal to itself. */
        char text[96];
        (void)snprintf(text, sizeof text, "%" PRIu64 " samples in %" PRIu64 " s; Ctrl-C ends",
                       status->samples, elapsed);
        show_progress(text);
    }
    return (recorder && flush_recording(status->lost, NULL) != USP_OK) || interruption ||
           (seconds && elapsed >= seconds);
}

static usp_status run_sampler(const char *const *words, usp_finder *finder,
                              usp_sampler_status *status, usp_error *error) {
    usp_sampler_options options = {.size = sizeof options,
                                   .flags = is_wall ? USP_SAMPLER_WALL : 0,
                                   .method = strcmp(method, "perf") == 0      ? USP_SAMPLER_PERF
                                             : strcmp(method, "suspend") == 0 ? USP_SAMPLER_SUSPEND
                                                                              : USP_SAMPLER_AUTO,
                                   .frequency = (uint32_t)frequency,
                                   .stack_bytes = (uint32_t)stack_bytes,
                                   .pid = (uint32_t)pid,
                                   .command = words,
                                   .on_sample = add_sample,
                                   .on_name = add_name,
                                   .on_tick = tick,
                                   .provider = usp_finder_provide,
                                   .provider_context = finder};
    (void)signal(SIGINT, note_interruption);
    (void)signal(SIGTERM, note_interruption);
    usp_status result = usp_sampler_run(&options, status, error);
    clear_progress();
    if (result == USP_OK)
        result = flush_recording(status->lost, error);
    return result == USP_OK && !is_wall
               ? usp_recorder_unseen(recorder, status->unseen_ns, status->gaps, error)
               : result;
}

static void print_outcome(const usp_sampler_status *status) {
    enum { NOTABLE_NS = 50000000 };
    (void)fprintf(stderr, "unspool: %" PRIu64 " samples (%" PRIu64 " lost) in %.1f s, %s, are in ",
                  status->samples, status->lost, (double)status->elapsed_ns / 1e9,
                  status->method == USP_SAMPLER_PERF ? "on perf events" : "by suspending threads");
    write_text(stderr, path);
    (void)fputc('\n', stderr);
    if (*earlier_note)
        report_error(earlier_note);
    if (status->lost)
        report_error("a lower --frequency or --stack-bytes loses fewer");
    if (!status->samples && !is_wall)
        report_error(status->unseen_ns > NOTABLE_NS
                         ? "its CPU time could not be sampled; 'unspool report' tells why"
                         : "it hardly ran; --wall samples blocked threads too");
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
    "'unspool report' reads the recording, here or on another machine.",
    run};
