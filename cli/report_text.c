#include "report_text.h"

#include "interpreted.h"
#include "json.h"
#include "names.h"

#include <inttypes.h>
#include <string.h>

static double percent(uint64_t part, uint64_t whole) {
    return whole ? 100 * (double)part / (double)whole : 0;
}

static bool is_time(usp_unit unit) {
    return unit == USP_UNIT_CPU_NS || unit == USP_UNIT_WALL_NS;
}

static const char *unit_name(usp_unit unit) {
    return unit == USP_UNIT_BYTES         ? "bytes"
           : unit == USP_UNIT_ALLOCATIONS ? "allocations"
                                          : "events";
}

void print_total(const usp_profile_summary *summary, usp_unit unit, const char *blocks) {
    if (unit == USP_UNIT_ALLOCATIONS)
        printf("%" PRIu64 " allocations\n", summary->count);
    else if (blocks)
        printf("%" PRIu64 " bytes in %" PRIu64 " blocks %s\n", summary->weight, summary->count,
               blocks);
    else if (is_time(unit))
        printf("%" PRIu64 " samples, %.2f s of %s time\n", summary->count,
               (double)summary->weight / 1e9, unit == USP_UNIT_CPU_NS ? "CPU" : "threads' wall");
    else
        printf("%" PRIu64 " samples, %" PRIu64 " %s\n", summary->count, summary->weight,
               unit_name(unit));
}

static void print_heading(const char *text) {
    putchar('\n');
    print_styled(STYLE_HEADING, text);
    putchar('\n');
}

void print_top(const usp_profile_summary *summary, usp_unit unit, uint64_t limit) {
    bool shows_bytes = unit == USP_UNIT_BYTES;
    print_heading(shows_bytes ? "   self   total   blocks         bytes  function"
                  : unit == USP_UNIT_ALLOCATIONS ? "   self   total   blocks  function"
                                                 : "   self   total  samples  function");
    /* perf varies the period of most events to keep its frequency, so samples are not equal. */
    bool has_weights = summary->weight != 0;
    uint64_t whole = has_weights ? summary->weight : summary->count;
    for (size_t i = 0; i < summary->function_count && (!limit || i < limit); i++) {
        const usp_profile_function *function = &summary->functions[i];
        printf("%6.2f%% %6.2f%% %8" PRIu64 "  ",
               percent(has_weights ? function->self_weight : function->self_count, whole),
               percent(has_weights ? function->total_weight : function->total_count, whole),
               function->self_count);
        if (shows_bytes)
            printf("%12" PRIu64 "  ", function->self_weight);
        print_styled(STYLE_NAME, function->name);
        (void)fputs(*function->module ? "  " : "", stdout);
        print_styled(STYLE_PLACE, function->module);
        putchar('\n');
    }
    putchar('\n');
}

void print_details(const usp_profile_details *details, uint64_t whole, bool has_weights,
                   uint64_t limit) {
    const struct {
        const char *heading;
        const usp_profile_part *parts;
        size_t count;
    } lists[] = {{"   self   total    count  function", details->matches, details->match_count},
                 {"   self   total    count  called by", details->callers, details->caller_count},
                 {"   self   total    count  calls", details->callees, details->callee_count},
                 {"   self   total    count  line", details->lines, details->line_count}};
    for (size_t list = 0; list < COUNT(lists); list++) {
        if (lists[list].count)
            print_heading(lists[list].heading);
        for (size_t i = 0; i < lists[list].count && (!limit || i < limit); i++) {
            const usp_profile_part *part = &lists[list].parts[i];
            if (lists[list].parts == details->callees)
                printf("%7s", "");
            else
                printf("%6.2f%%",
                       percent(has_weights ? part->self_weight : part->self_count, whole));
            printf(" %6.2f%% %8" PRIu64 "  ",
                   percent(has_weights ? part->total_weight : part->total_count, whole),
                   part->total_count);
            print_styled(part->line ? STYLE_PLACE : STYLE_NAME, part->name);
            if (part->line)
                printf(":%" PRIu32, part->line);
            putchar('\n');
        }
    }
    if (details->match_count && !details->line_count)
        printf("\nIts lines are not known; they need debug information, as from -g.\n");
    putchar('\n');
}

static void print_growth(uint64_t before, uint64_t after) {
    if (before)
        printf("%+8.1f%%", 100 * ((double)after - (double)before) / (double)before);
    else
        printf("%9s", after ? "new" : "");
}

void print_changes(const usp_profile_change *changes, size_t count, usp_unit unit, uint64_t before,
                   uint64_t after, uint64_t limit) {
    double scale = is_time(unit) ? 1e-6 : 1;
    int digits = is_time(unit);
    printf("%.*f %s in the baseline, and now %.*f: ", digits, (double)before * scale,
           is_time(unit) ? "ms" : unit_name(unit), digits, (double)after * scale);
    printf(before ? "%+.1f%%\n" : "all new\n", percent(after, before) - 100);
    print_heading(" self change       before        after     self    total  function");
    for (size_t i = 0; i < count && (!limit || i < limit); i++) {
        const usp_profile_change *change = &changes[i];
        double was = (double)change->self_before * scale, is = (double)change->self_after * scale;
        set_style(is > was ? STYLE_BAD : is < was ? STYLE_GOOD : STYLE_PLAIN);
        printf("%+12.*f", digits, is - was);
        set_style(STYLE_PLAIN);
        printf(" %12.*f %12.*f", digits, was, digits, is);
        print_growth(change->self_before, change->self_after);
        print_growth(change->total_before, change->total_after);
        (void)fputs("  ", stdout);
        print_styled(STYLE_NAME, change->name);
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

/* Such samples have a frame that says so in place of the interpreter's. */
static void print_unread(FILE *stream, const usp_profile_summary *summary) {
    uint64_t unread = 0;
    for (size_t i = 0; i < summary->function_count; i++) {
        const usp_profile_function *function = &summary->functions[i];
        if (function->name[0] == '[' && strstr(function->name, "frames not read"))
            unread += function->total_count;
    }
    if (unread)
        (void)fprintf(stream,
                      "Python's frames are left out of %" PRIu64 " samples (%.2f%%). Reading them "
                      "takes a supported version, the right to use ptrace, and a thread that is "
                      "still at work a moment later.\n",
                      unread, percent(unread, summary->count));
}

void print_health(FILE *stream, const usp_profile_summary *summary, const usp_read_summary *read,
                  uint64_t all_weight) {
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
    print_unread(stream, summary);
    print_jit_advice(stream, summary);
    print_unseen(stream, all_weight, read);
    if (read->remedy)
        (void)fprintf(stream, "%s\n", read->remedy);
}

/* It runs the `interpreted` frames just before it. */
static void print_frame_json(const usp_sample_frame *frame, const usp_frame_symbols *given,
                             size_t interpreted) {
    static frame_names names;
    usp_module_info module = {.size = sizeof module};
    if (frame->module)
        usp_module_describe(frame->module, &module);
    json_open(NULL, '{');
    json_string("module", module.name);
    json_hex(frame->module ? "offset" : "pc", frame->offset);
    if (given && given->count) {
        names.module = frame->module;
        names.count = given->count;
        names.tail_call_count = 0;
        memcpy(names.symbols, given->symbols, given->count * sizeof *names.symbols);
        /* Its other names would have to be sought in the binary. */
        names.symbols[names.count - 1].flags &= ~(uint32_t)USP_SYMBOL_AMBIGUOUS;
        print_names_json(&names);
    } else if (frame->name && !(frame->flags & USP_FRAME_FALLBACK_NAME)) {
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
    if (sample->heap)
        json_string("heap", sample->heap);
    else
        json_number("time", sample->time_ns);
    json_number("count", sample->count);
    json_number("weight", sample->weight);
    json_string("stop", usp_stop_reason_name(sample->stop));
    json_open("frames", '[');
    for (size_t i = 0, first = 0; i < sample->frame_count; i++) {
        if (sample->frames[i].flags & USP_FRAME_INTERPRETED)
            continue;
        print_frame_json(&sample->frames[i], sample->symbols ? &sample->symbols[i] : NULL,
                         i - first);
        first = i + 1;
    }
    json_close(']');
    json_close('}');
}
