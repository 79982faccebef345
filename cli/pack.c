/* unspool pack */
#include "console.h"
#include "names.h"
#include "output.h"

#include <inttypes.h>
#include <string.h>

static const char *output_path;

static const option pack_options[] = {
    {"-o|--output", OPTION_TEXT, (void *)&output_path, "FILE", "write it here (FILE.packed)"},
    {0},
};

typedef struct {
    usp_recorder *recorder;
    usp_profile *profile; /* Only to list the modules. */
    bool was_packed;
} packing;

static usp_status note_modules(void *context, const usp_sample *sample, usp_error *error) {
    packing *state = context;
    state->was_packed |= sample->symbols != NULL;
    return usp_profile_add(state->profile, sample, error);
}

static usp_status add_sample(void *context, const usp_sample *sample, usp_error *error) {
    return usp_recorder_add(((packing *)context)->recorder, sample, error);
}

static void warn(void *context, const char *message) {
    (void)context;
    report_error(message);
}

/* The first reading tells the unit, and finds out about a bad file before any is written. */
static usp_status survey(packing *state, const char *path, usp_read_options options,
                         usp_read_summary *read, usp_error *error) {
    usp_profile_summary summary = {.size = sizeof summary};
    options.on_sample = note_modules;
    options.on_warning = warn;
    usp_status status = usp_profile_create(NULL, &state->profile, error);
    if (status == USP_OK)
        status = usp_read_samples(path, &options, read, error);
    if (status == USP_OK)
        status = usp_profile_summarize(state->profile, &summary, error);
    for (size_t i = 0; status == USP_OK && !state->was_packed && i < summary.module_count; i++)
        report_named_module(summary.modules[i]);
    usp_profile_destroy(state->profile);
    return status;
}

static usp_status pack(const char *path, const usp_target_options *search, usp_error *error) {
    packing state = {0};
    usp_read_summary read = {.size = sizeof read};
    usp_read_options options = {.size = sizeof options,
                                .on_sample = add_sample,
                                .context = &state,
                                .provider = search->provider,
                                .provider_context = search->provider_context};
    usp_status status = survey(&state, path, options, &read, error);
    if (status == USP_OK)
        status = usp_recorder_create(output_path, read.unit, &state.recorder, error);
    if (status != USP_OK)
        return status;
    usp_recorder_embed_names(state.recorder, names_symbolizer());
    status = usp_read_samples(path, &options, &read, error);
    if (status == USP_OK)
        status = usp_recorder_flush(state.recorder, read.lost, error);
    if (status == USP_OK && (read.unseen_ns || read.gaps))
        status = usp_recorder_unseen(state.recorder, read.unseen_ns, read.gaps, error);
    usp_status closed = usp_recorder_close(state.recorder, status == USP_OK ? error : NULL);
    if (status != USP_OK || closed != USP_OK)
        return status != USP_OK ? status : closed;
    (void)fprintf(stderr, "unspool: %" PRIu64 " samples and their names are in ", read.samples);
    write_text(stderr, output_path);
    (void)fputc('\n', stderr);
    return USP_OK;
}

static int run(const command *self, char **words) {
    static char default_path[4200];
    word_list operands;
    parse_options(self, words, (const option *const[]){pack_options, search_options, NULL},
                  &operands);
    if (operands.count > 1)
        fail_usage(self, "one file is enough; also given", operands.items[1]);
    const char *path = operands.count ? operands.items[0] : "unspool.rec";
    (void)snprintf(default_path, sizeof default_path, "%.4096s.packed", path);
    output_path = output_path ? output_path : default_path;
    if (strcmp(path, "-") == 0 || strcmp(output_path, "-") == 0)
        fail_usage(self, "packing needs files, not standard input or output", NULL);
    if (are_one_file(output_path, path))
        fail_usage(self, "-o would overwrite the file that is read,", output_path);
    usp_target_options search = {0};
    if (!start_names(&search))
        return EXIT_FAILED;
    usp_error error;
    usp_status status = pack(path, &search, &error);
    if (status != USP_OK)
        report_error(error.message);
    finish_names();
    return status == USP_OK ? EXIT_OK : EXIT_FAILED;
}

const command pack_command = {
    "pack", "[FILE]", "Put a recording and its names into one file, for another machine",
    "FILE is anything that 'unspool report' reads (unspool.rec by default). The result has each\n"
    "frame's function, inlined calls, file and line, but no code, and needs no other file.",
    run};
