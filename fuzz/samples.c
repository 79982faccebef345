/* perf.data and recordings, the profiles that are made of them, and the writers of both. */
#include "harness.h"

enum { MOST_FRAMES = 2000 };

typedef struct {
    usp_profile *profile;
    usp_recorder *recorder;
    uint64_t digest; /* Of all that a recording keeps. */
    size_t frames;
} sink;

static void digest_numbers(sink *to, const uint64_t *numbers, size_t count) {
    for (size_t i = 0; i < count; i++)
        to->digest = (to->digest ^ numbers[i]) * 0x100000001b3U;
}

static void digest_text(sink *to, const char *text) {
    for (; text && *text; text++)
        digest_numbers(to, &(uint64_t){(uint8_t)*text}, 1);
}

static void digest_frame(sink *to, const usp_sample_frame *frame) {
    usp_module_info info = {.size = sizeof info};
    if (frame->module)
        usp_module_describe(frame->module, &info);
    uint64_t numbers[] = {frame->offset, frame->flags, info.format, info.cpu, info.length};
    digest_numbers(to, numbers, USP_COUNT(numbers));
    const char *texts[] = {frame->name, info.path, info.name, info.code_id, info.debug_id};
    for (size_t i = 0; i < USP_COUNT(texts); i++)
        digest_text(to, texts[i]);
}

static usp_status take_sample(void *context, const usp_sample *sample, usp_error *error) {
    sink *to = context;
    /* Few bytes can repeat a deep stack often, which is slow but right. */
    if ((to->frames += sample->frame_count) > MOST_FRAMES)
        return USP_OK;
    uint64_t numbers[] = {sample->stop,        sample->pid,        sample->thread_id,
                          sample->time_ns,     sample->count,      sample->weight,
                          sample->frame_count, sample->peak_bytes, sample->leaked_bytes};
    digest_numbers(to, numbers, USP_COUNT(numbers));
    digest_text(to, sample->thread_name);
    digest_text(to, sample->heap);
    for (size_t i = 0; i < sample->frame_count; i++)
        digest_frame(to, &sample->frames[i]);
    REQUIRE(!to->profile || usp_profile_add(to->profile, sample, error) == USP_OK);
    REQUIRE(!to->recorder || usp_recorder_add(to->recorder, sample, error) == USP_OK);
    return USP_OK;
}

/* Text from a target stays text: no control character gets through but the ends of lines. */
static usp_status take_text(void *context, const void *bytes, size_t size) {
    const usp_write_options *options = context;
    const uint8_t *text = bytes;
    bool is_ours =
        options->format == USP_PROFILE_PPROF || options->format == USP_PROFILE_FLAME_GRAPH;
    for (size_t i = 0; i < size && !is_ours; i++)
        REQUIRE(text[i] >= ' ' || text[i] == '\n');
    return USP_OK;
}

static void write_profile(usp_profile *profile, usp_profile_format format, usp_unit unit) {
    usp_profile_summary summary = {.size = sizeof summary};
    REQUIRE(usp_profile_summarize(profile, &summary, NULL) == USP_OK);
    uint64_t self = 0, stopped = 0;
    for (size_t i = 0; i < summary.function_count; i++)
        self += summary.functions[i].self_count;
    for (size_t i = 0; i < summary.stop_count; i++)
        stopped += summary.stops[i].count;
    REQUIRE(self == summary.count && summary.complete + stopped == summary.count);
    usp_profile_details details = {.size = sizeof details};
    REQUIRE(usp_profile_inspect(profile, "*a*", &details, NULL) == USP_OK);
    usp_write_options options = {sizeof options, format, unit, .write = take_text, &options};
    REQUIRE(usp_profile_write(profile, &options, NULL) == USP_OK);
}

/* What a JIT and the kernel would have left beside a perf.data. */
static void serve_surroundings(void) {
    static bool is_served;
    if (is_served)
        return;
    is_served = true;
    serve_file(".map", USP_LITERAL("900000 20 compiled\n900010 20 recompiled\n"));
    serve_file("/proc/kallsyms", USP_LITERAL("ffffffff81000000 T _text\nffffffff81000100 t idle\n"
                                             "ffffffff81000100 t alias\t[module]\n"));
}

/* The input is the file, and may end with the binary that it names. */
static usp_span binary_in(usp_span input) {
    return usp_span_from(input, (uintptr_t)memmem(input.data, input.size, "\177ELF", 4) -
                                    (uintptr_t)input.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    if (!size)
        return 0;
    serve_surroundings();
    usp_span input = {bytes, size}, binary = binary_in(input);
    unsigned choices = bytes[size - 1];
    sink first = {0}, second = {0};
    const char *copy = serve_file("copy", (usp_span){0});
    usp_profile_options profile_options = {
        sizeof profile_options, (choices >> 2 & 7) | USP_PROFILE_SHORT_NAMES | USP_PROFILE_TIMELINE,
        .without_function = "x*y"};
    REQUIRE(usp_profile_create(&profile_options, &first.profile, NULL) == USP_OK &&
            usp_recorder_create(copy, USP_UNIT_EVENTS, &first.recorder, NULL) == USP_OK);
    usp_read_options options = {sizeof options,
                                choices >> 6,
                                take_sample,
                                .context = &first,
                                binary.size ? provide_span : provide_nothing,
                                &binary};
    usp_read_summary summary = {.size = sizeof summary};
    usp_error error;
    succeeded(usp_read_samples(serve_file("input", input), &options, &summary, &error), &error);
    REQUIRE(usp_recorder_close(first.recorder, NULL) == USP_OK);
    if (summary.samples) {
        write_profile(first.profile, choices % 5, summary.unit);
        options.context = &second;
        REQUIRE(usp_read_samples(copy, &options, &summary, NULL) == USP_OK && !summary.is_cut);
        REQUIRE(second.digest == first.digest);
    }
    usp_profile_destroy(first.profile);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
    return mutate_in_place(bytes, size, capacity, seed);
}
