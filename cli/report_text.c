#include "report_text.h"

#include "interpreted.h"
#include "json.h"
#include "names.h"

#include <inttypes.h>
#include <string.h>

static double percent(uint64_t part, uint64_t whole) {
    return whole ? 100 * (double)part / (double)whole : 0;
}

void print_top(const usp_profile_summary *summary, usp_unit unit, uint64_t limit) {
    printf("%" PRIu64 " samples", summary->count);
    if (unit == USP_UNIT_CPU_NS || unit == USP_UNIT_WALL_NS)
        printf(", %.2f s of %s time", (double)summary->weight / 1e9,
               unit == USP_UNIT_CPU_NS ? "CPU" : "threads' wall");
    else
        printf(", %" PRIu64 " %s", summary->weight, unit == USP_UNIT_BYTES ? "bytes" : "events");
    printf("\n\n");
    print_styled(STYLE_HEADING, "   self   total  samples  function");
    putchar('\n');
    /* perf varies the period of most events to keep its frequency, so samples are not equal. */
    bool has_weights = summary->weight != 0;
    uint64_t whole = has_weights ? summary->weight : summary->count;
    for (size_t i = 0; i < summary->function_count && (!limit || i < limit); i++) {
        const usp_profile_function *function = &summary->functions[i];
        printf("%6.2f%% %6.2f%% %8" PRIu64 "  ",
               percent(has_weights ? function->self_weight : function->self_count, whole),
               percent(has_weights ? function->total_weight : function->total_count, whole),
               function->self_count);
        print_styled(STYLE_NAME, function->name);
        (void)fputs(*function->module ? "  " : "", stdout);
        print_styled(STYLE_PLACE, function->module);
        putchar('\n');
    }
    putchar('\n');
}

/* A few periods always go unseen, as threads end between samples. */
static void print_unseen(FILE *stream, uint64_t seen_ns, const usp_read_summary *read) {
    enum { NOTABLE_NS = 10000000, NOTABLE_PERCENT = 1 };
    double share = percent(read->unseen_ns, read->unseen_ns + seen_ns);
    bool is_notable = read->unseen_ns >= NOTABLE_NS && share >= NOTABLE_PERCENT;
    if (is_notable)
        (void)fprintf(stream, "Not seen: %.2f s of CPU time, or %.0f%% of all.\n",
                      (double)read->unseen_ns / 1e9, share);
    if ((read->gaps & USP_GAP_KERNEL) && (is_notable || !read->unseen_ns))
        (void)fputs("Time in the kernel was not sampled. That needs root, CAP_PERFMON, or the "
                    "sysctl kernel.perf_event_paranoid at most 1.\n",
                    stream);
    else if (is_notable)
        (void)fputs("Threads, children or bursts of work were too short to be met by a sample; a "
                    "higher --frequency meets more.\n",
                    stream);
}

static void print_jit_advice(FILE *stream, const usp_profile_summary *summary) {
    enum { NOTABLE_PERCENT = 5 };
    bool lacks_names = false;
    for (size_t i = 0; i < summary->function_count; i++)
        lacks_names |=
            strcmp(summary->functions[i].name, "[jit]") == 0 &&
            percent(summary->functions[i].total_count, summary->count) >= NOTABLE_PERCENT;
    const char *advice = NULL;
    for (size_t i = 0; lacks_names && !advice && i < summary->module_count; i++)
        advice = usp_module_jit_advice(summary->modules[i]);
    if (advice)
        (void)fprintf(stream, "Generated code has no names. %s\n", advice);
}

void print_health(FILE *stream, const usp_profile_summary *summary, const usp_read_summary *read) {
    enum { MOST_STOPS = 8 };
    /* Rounded down, so that 100% means all. */
    uint64_t hundredths = (uint64_t)(100 * percent(summary->complete, summary->count));
    (void)fprintf(
        stream, "Stacks: %.2f%% complete (%" PRIu64 " of %" PRIu64 " samples); %" PRIu64 " lost\n",
        (double)hundredths / 100, summary->complete, summary->count, read->lost);
    for (size_t i = 0; i < summary->stop_count && i < MOST_STOPS; i++) {
        const usp_profile_stop *stop = &summary->stops[i];
        (void)fprintf(stream, "%6.2f%% %8" PRIu64 "  %s%s", percent(stop->count, summary->count),
                      stop->count, usp_stop_reason_name(stop->reason), *stop->module ? " in " : "");
        write_text(stream, stop->module);
        (void)fprintf(stream, "\n%18s%s\n", "", stop->remedy);
    }
    if (summary->stop_count > MOST_STOPS)
        (void)fprintf(stream, "and %zu rarer stops\n", summary->stop_count - MOST_STOPS);
    print_jit_advice(stream, summary);
    print_unseen(stream, summary->weight, read);
    if (read->remedy)
        (void)fprintf(stream, "%s\n", read->remedy);
}

/* It runs the `interpreted` frames just before it. */
static void print_frame_json(const usp_sample_frame *frame, size_t interpreted) {
    static frame_names names;
    usp_module_info module = {.size = sizeof module};
    if (frame->module)
        usp_module_describe(frame->module, &module);
    json_open(NULL, '{');
    json_string("module", module.name);
    json_hex(frame->module ? "offset" : "pc", frame->offset);
    if (frame->name && !(frame->flags & USP_FRAME_FALLBACK_NAME)) {
        json_string("function", frame->name);
    } else {
        usp_listed_frame listed = {
            module.base + frame->offset, frame->module, frame->flags & USP_FRAME_AFTER_CALL,
            .symbol = {.function = frame->name,
                       .flags = frame->flags & USP_FRAME_NEAREST_NAME ? USP_SYMBOL_NEAREST : 0}};
        name_listed_frame(&names, &listed, &(usp_frame){0});
        print_names_json(&names);
    }
    print_sampled_interpreted_json(frame - interpreted, interpreted);
    json_close('}');
}

void print_sample_json(const usp_sample *sample) {
    json_open(NULL, '{');
    json_number("pid", sample->pid);
    json_number("tid", sample->thread_id);
    json_string("thread", sample->thread_name);
    json_number("time", sample->time_ns);
    json_number("count", sample->count);
    json_number("weight", sample->weight);
    json_string("stop", usp_stop_reason_name(sample->stop));
    json_open("frames", '[');
    for (size_t i = 0, first = 0; i < sample->frame_count; i++) {
        if (sample->frames[i].flags & USP_FRAME_INTERPRETED)
            continue;
        print_frame_json(&sample->frames[i], i - first);
        first = i + 1;
    }
    json_close(']');
    json_close('}');
}
