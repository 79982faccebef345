/* unspool dump and unspool pid: the same work on different sources. */
#include "console.h"
#include "names.h"
#include "names_ahead.h"
#include "output.h"
#include "stacks.h"

static bool lists_goroutines, is_native_only;

static const option runtime_options[] = {
    {"--goroutines", OPTION_FLAG, &lists_goroutines, NULL,
     "list the goroutines that are on no thread too"},
    {"--native", OPTION_FLAG, &is_native_only, NULL,
     "no frames of Python's, and no names from JITs"},
    {0},
};

typedef usp_status (*open_fn)(const char *source, const usp_target_options *options,
                              usp_target **target, usp_error *error);

static bool print_one(const char *source, open_fn open, const usp_target_options *options) {
    usp_target *target;
    usp_error error;
    if (open(source, options, &target, &error) != USP_OK) {
        print_failure(source, &error);
        return false;
    }
    bool is_sound = print_target(source, target);
    forget_modules(is_sound);
    usp_target_close(target);
    return is_sound;
}

static int print_each(const word_list *sources, open_fn open, usp_target_options options) {
    options.size = sizeof options;
    options.flags = (lists_goroutines ? USP_TARGET_GOROUTINES : 0U) |
                    (is_native_only ? USP_TARGET_NATIVE_ONLY : 0U);
    int status = start_names(&options) ? EXIT_OK : EXIT_USAGE;
    for (size_t i = 0; status != EXIT_USAGE && i < sources->count; i++)
        if (!print_one(sources->items[i], open, &options))
            status = EXIT_FAILED;
    finish_names();
    return status;
}

static int run_dump(const command *self, char **words) {
    usp_target_options options = {0};
    const option own_options[] = {
        {"--executable", OPTION_TEXT, (void *)&options.executable, "FILE",
         "the program, if it is not where the dump says"},
        {0},
    };
    const option *tables[] = {dump_output_options, search_options,  own_options, name_options,
                              stack_options,       runtime_options, NULL};
    word_list files;
    parse_options(self, words, tables, &files);
    if (!files.count)
        fail_usage(self, "name a minidump or core", NULL);
    return print_each(&files, usp_target_open_dump, options);
}

static usp_status open_process(const char *source, const usp_target_options *options,
                               usp_target **target, usp_error *error) {
    uint64_t pid = 0;
    parse_number(source, 0, &pid);
    usp_status status = usp_target_open_process((uint32_t)pid, options, target, error);
    if (status == USP_OK)
        name_the_rest_ahead(names_symbolizer());
    else
        stop_naming_ahead();
    return status;
}

static int run_pid(const command *self, char **words) {
    uint64_t timeout_ms = 0, pid;
    const option own_options[] = {
        {"--timeout", OPTION_NUMBER, &timeout_ms, "MS",
         "how long a thread may take to stop (1000)"},
        {0},
    };
    const option *tables[] = {output_options,  search_options, name_options, stack_options,
                              runtime_options, own_options,    NULL};
    word_list pids;
    parse_options(self, words, tables, &pids);
    if (!pids.count)
        fail_usage(self, "name a process id", NULL);
    for (size_t i = 0; i < pids.count; i++)
        if (!parse_number(pids.items[i], 0, &pid) || !pid || pid > INT32_MAX)
            fail_usage(self, "not a process id:", pids.items[i]);
    keep_inflated_files();
    take_heap_at_once();
    return print_each(&pids, open_process,
                      (usp_target_options){.timeout_ms = (uint32_t)timeout_ms});
}

#define ABOUT_FRAMES \
    "Each frame says how it was found: cfi is from a compiler's tables, analysis from the\n" \
    "machine code, and frame-pointer and scan are checked guesses. Each stack ends with\n" \
    "'complete', or with why it is not and what would help."

const command dump_command = {
    "dump", "FILE...", "Print the stacks in minidumps, cores and crash reports",
    "FILE is a minidump, an ELF core, a log with a Breakpad microdump, or Apple's .ips or\n"
    ".crash. It may be cut, compressed, or in a zip or tar; - is standard input. Binaries are\n"
    "sought in the search folders and at their own paths, and used only if their id "
    "matches.\n\n" ABOUT_FRAMES,
    run_dump};

const command pid_command = {
    "pid", "PID...", "Print the stacks of a running process",
    "The process is stopped only while its registers and stacks are copied.\n\n" ABOUT_FRAMES,
    run_pid};
