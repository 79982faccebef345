#include "report_filter.h"

#include "console.h"

#include <string.h>

static const char *process, *thread, *heap;
static uint64_t from_ns, to_ns = UINT64_MAX;

const option filter_options[] = {
    {"--process", OPTION_TEXT, (void *)&process, "NAME|PID", "only the samples of this process"},
    {"--thread", OPTION_TEXT, (void *)&thread, "NAME|TID", "only those of this thread"},
    {"--heap", OPTION_TEXT, (void *)&heap, "NAME", "only malloc, mmap, or a custom heap"},
    {"--from", OPTION_SECONDS, &from_ns, "S", "only from this long after the first sample"},
    {"--to", OPTION_SECONDS, &to_ns, "S", "only until this long after it"},
    {0},
};

void check_filters(const command *self) {
    if (to_ns <= from_ns)
        fail_usage(self, "--to must be later than --from", NULL);
}

bool filters_by_time(void) {
    return from_ns || to_ns != UINT64_MAX;
}

/* Most files go forward in time, and are left after a few samples. An ETL trace goes backward. */
static usp_status note_time(void *context, const usp_sample *sample, usp_error *error) {
    enum { EARLIEST, FIRST, COUNTED, ENOUGH = 16 };
    uint64_t *times = context;
    (void)error;
    times[FIRST] = times[COUNTED]++ ? times[FIRST] : sample->time_ns;
    times[EARLIEST] = sample->time_ns < times[EARLIEST] ? sample->time_ns : times[EARLIEST];
    return times[COUNTED] > ENOUGH && sample->time_ns > times[FIRST] ? USP_ERROR_LIMIT : USP_OK;
}

uint64_t find_origin(const char *path, const usp_read_options *options) {
    uint64_t times[3] = {UINT64_MAX};
    usp_read_options first = {.size = sizeof first,
                              .event = options->event,
                              .on_sample = note_time,
                              .context = times,
                              .provider = options->provider,
                              .provider_context = options->provider_context,
                              .measure = options->measure};
    bool can_be_read_twice = are_one_file(path, path) || kind_of_path(path) == PATH_FOLDER;
    if (filters_by_time() && can_be_read_twice)
        usp_read_samples(path, &first, NULL, NULL);
    return times[0];
}

/* Traces of a whole machine call a thread "app.exe", or "app.exe: worker". */
static bool is_of_process(const usp_sample *sample, const char *name) {
    uint64_t pid;
    if (parse_number(process, 10, &pid))
        return sample->pid == pid;
    size_t length = strlen(process);
    return strncmp(name, process, length) == 0 &&
           (!name[length] || name[length] == ':' || strncmp(name + length, ".exe", 4) == 0);
}

static bool is_of_thread(const usp_sample *sample, const char *name) {
    uint64_t id;
    const char *own = strstr(name, ": ");
    return strcmp(name, thread) == 0 || (own && strcmp(own + 2, thread) == 0) ||
           (parse_number(thread, 10, &id) && sample->thread_id == id);
}

bool passes_filters(const usp_sample *sample, uint64_t *origin_ns) {
    const char *name = sample->thread_name ? sample->thread_name : "";
    *origin_ns = sample->time_ns < *origin_ns ? sample->time_ns : *origin_ns;
    uint64_t time = sample->time_ns - *origin_ns;
    return (!filters_by_time() || (time >= from_ns && time < to_ns)) &&
           (!process || is_of_process(sample, name)) && (!thread || is_of_thread(sample, name)) &&
           (!heap || (sample->heap && strcmp(sample->heap, heap) == 0));
}

const char *missed_filters(void) {
    int count = (process != NULL) + (thread != NULL) + (heap != NULL) + filters_by_time();
    return count > 1 ? "no sample passes all of the filters"
           : process ? "no sample is of the process that --process names"
           : thread  ? "no sample is of the thread that --thread names"
           : heap    ? "no block is of the heap that --heap names"
           : count   ? "no sample lies between --from and --to"
                     : NULL;
}
