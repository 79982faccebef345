/* The Firefox Profiler's processed format, version 47, which later releases of it upgrade. A table
 * is an object of columns, and each thread has its own. Here a frame is a function, so the two
 * tables are numbered alike. */
#include "profile/profile.h"

#include <stdlib.h>

enum { USER, KERNEL, GENERATED };

typedef struct {
    const usp_profile *profile;
    usp_unit unit;
    usp_buffer *out;
    uint64_t origin_ns;
    /* Of the thread that is being written. Indexes in the file are ids less 1. */
    const usp_timed_sample *moments;
    size_t moment_count;
    const usp_timed_sample *process; /* The last sample of its process's first thread. */
    usp_interner functions;          /* Of the profile's ids. */
    usp_interner stacks;             /* Of usp_edge, to those. */
    usp_interner nodes;              /* Of the profile's ids, each with its stack. */
    USP_VECTOR(uint32_t) path;
} writer;

static uint32_t known_stack(const writer *state, uint32_t node) {
    uint32_t id = usp_intern_find(&state->nodes, &node, sizeof node);
    return id ? *(uint32_t *)usp_interned_value(&state->nodes, id) : 0;
}

static bool add_stack(writer *state, uint32_t node) {
    const usp_profile *profile = state->profile;
    uint32_t stack = 0;
    for (state->path.count = 0; node && !(stack = known_stack(state, node));
         node = ((const usp_edge *)usp_interned_key(&profile->nodes, node))->parent)
        if (!usp_vector_push(&state->path, node))
            return false;
    while (state->path.count) {
        node = state->path.items[--state->path.count];
        const usp_edge *edge = usp_interned_key(&profile->nodes, node);
        const usp_profile_site *site = usp_interned_key(&profile->sites, edge->target);
        for (uint32_t i = site->line_count; i-- > 0;) {
            uint32_t function = site->lines[i].function;
            if (!usp_profile_function_at(profile, function)->module)
                continue;
            usp_edge call = {stack, usp_intern(&state->functions, &function, sizeof function)};
            if (!call.target || !(stack = usp_intern(&state->stacks, &call, sizeof call)))
                return false;
        }
        uint32_t *known = usp_intern_value(&state->nodes, &node, sizeof node);
        if (!known)
            return false;
        *known = stack;
    }
    return true;
}

static void put_milliseconds(usp_buffer *out, uint64_t ns) {
    uint64_t micro = ns / 1000 % 1000;
    usp_put_decimal(out, ns / 1000000);
    usp_put_text(out, micro < 10 ? ".00" : micro < 100 ? ".0" : ".");
    usp_put_decimal(out, micro);
}

static void put_index(usp_buffer *out, uint32_t id) {
    if (id)
        usp_put_decimal(out, id - 1);
    else
        usp_put_text(out, "null");
}

static const usp_function *function_at(const writer *state, size_t row) {
    return usp_profile_function_at(
        state->profile, *(const uint32_t *)usp_interned_key(&state->functions, (uint32_t)row + 1));
}

static const usp_edge *stack_at(const writer *state, size_t row) {
    return usp_interned_key(&state->stacks, (uint32_t)row + 1);
}

typedef void (*cell_fn)(const writer *state, size_t row);

static void put_row(const writer *state, size_t row) {
    usp_put_decimal(state->out, row);
}

static void put_name(const writer *state, size_t row) {
    usp_put_json(state->out,
                 usp_interned_key(&state->profile->texts, function_at(state, row)->name));
}

static void put_category(const writer *state, size_t row) {
    const char *module = usp_interned_key(&state->profile->texts, function_at(state, row)->module);
    usp_put_decimal(state->out, strcmp(module, "[kernel]") == 0 ? KERNEL
                                : strcmp(module, "[jit]") == 0  ? GENERATED
                                                                : USER);
}

static void put_prefix(const writer *state, size_t row) {
    put_index(state->out, stack_at(state, row)->parent);
}

static void put_frame(const writer *state, size_t row) {
    put_index(state->out, stack_at(state, row)->target);
}

static void put_stack_category(const writer *state, size_t row) {
    put_category(state, stack_at(state, row)->target - 1);
}

static void put_stack(const writer *state, size_t row) {
    put_index(state->out, known_stack(state, state->moments[row].node));
}

static void put_time(const writer *state, size_t row) {
    put_milliseconds(state->out, state->moments[row].time_ns - state->origin_ns);
}

/* In microseconds. A profile of anything else has none. */
static void put_cpu_time(const writer *state, size_t row) {
    if (state->unit == USP_UNIT_CPU_NS)
        usp_put_decimal(state->out, state->moments[row].amount.weight / 1000);
    else
        usp_put_text(state->out, "null");
}

static void put_weight(const writer *state, size_t row) {
    usp_amount amount = state->moments[row].amount;
    usp_put_decimal(state->out, state->unit == USP_UNIT_BYTES ? amount.weight : amount.count);
}

typedef struct {
    const char *name;     /* NULL ends a table. */
    const char *constant; /* Or else: */
    cell_fn put_cell;
} column;

static void put_column(const writer *state, const column *own, size_t rows) {
    usp_put_text(state->out, ",");
    usp_put_json(state->out, own->name);
    usp_put_text(state->out, ":[");
    for (size_t row = 0; row < rows; row++) {
        usp_put_text(state->out, row ? "," : "");
        if (own->constant)
            usp_put_text(state->out, own->constant);
        else
            own->put_cell(state, row);
    }
    usp_put_text(state->out, "]");
}

/* `opening` is the text up to the table's first key. */
static void put_table(const writer *state, const char *opening, const column *columns,
                      size_t rows) {
    usp_put_text(state->out, opening);
    usp_put_text(state->out, "\"length\":");
    usp_put_decimal(state->out, rows);
    for (; columns->name; columns++)
        put_column(state, columns, rows);
    usp_put_text(state->out, "}");
}

static void put_tables(const writer *state) {
    static const column samples[] = {{"stack", NULL, put_stack},
                                     {"time", NULL, put_time},
                                     {"weight", NULL, put_weight},
                                     {"threadCPUDelta", NULL, put_cpu_time},
                                     {0}};
    static const column stacks[] = {{"prefix", NULL, put_prefix},
                                    {"frame", NULL, put_frame},
                                    {"category", NULL, put_stack_category},
                                    {"subcategory", "0", NULL},
                                    {0}};
    static const column frames[] = {{"func", NULL, put_row},
                                    {"category", NULL, put_category},
                                    {"subcategory", "0", NULL},
                                    {"address", "-1", NULL},
                                    {"inlineDepth", "0", NULL},
                                    {"nativeSymbol", "null", NULL},
                                    {"innerWindowID", "0", NULL},
                                    {"implementation", "null", NULL},
                                    {"line", "null", NULL},
                                    {"column", "null", NULL},
                                    {0}};
    static const column functions[] = {
        {"name", NULL, put_row},          {"isJS", "false", NULL},
        {"relevantForJS", "false", NULL}, {"resource", "-1", NULL},
        {"fileName", "null", NULL},       {"lineNumber", "null", NULL},
        {"columnNumber", "null", NULL},   {0}};
    size_t function_count = usp_interned_count(&state->functions);
    put_table(state,
              state->unit == USP_UNIT_BYTES ? ",\"samples\":{\"weightType\":\"bytes\","
                                            : ",\"samples\":{\"weightType\":\"samples\",",
              samples, state->moment_count);
    put_table(state, ",\"stackTable\":{", stacks, usp_interned_count(&state->stacks));
    put_table(state, ",\"frameTable\":{", frames, function_count);
    put_table(state, ",\"funcTable\":{", functions, function_count);
    put_column(state, &(column){"stringArray", NULL, put_name}, function_count);
    usp_put_text(state->out,
                 ",\"markers\":{\"length\":0,\"data\":[],\"name\":[],\"startTime\":[],\"endTime\":["
                 "],\"phase\":[],\"category\":[]}"
                 ",\"resourceTable\":{\"length\":0,\"lib\":[],\"name\":[],\"host\":[],\"type\":[]}"
                 ",\"nativeSymbols\":{\"length\":0,\"libIndex\":[],\"address\":[],\"name\":[],"
                 "\"functionSize\":[]}}");
}

static void put_thread(writer *state) {
    usp_buffer *out = state->out;
    const usp_timed_sample *last = &state->moments[state->moment_count - 1];
    for (const usp_timed_sample *moment = state->moments; moment <= last; moment++)
        if (out->status == USP_OK && !add_stack(state, moment->node))
            out->status = USP_ERROR_NO_MEMORY;
    usp_put_text(out, "{\"name\":");
    usp_put_json(out, usp_interned_key(&state->profile->texts, last->thread_name));
    usp_put_text(out, ",\"processName\":");
    usp_put_json(out, usp_interned_key(&state->profile->texts, state->process->thread_name));
    usp_put_text(out, ",\"pid\":\"");
    usp_put_decimal(out, last->pid);
    usp_put_text(out, "\",\"tid\":");
    usp_put_decimal(out, last->thread_id);
    usp_put_text(out, last->pid == last->thread_id ? ",\"isMainThread\":true"
                                                   : ",\"isMainThread\":false");
    usp_put_text(out,
                 ",\"processType\":\"default\",\"processStartupTime\":0,\"processShutdownTime\":"
                 "null,\"pausedRanges\":[],\"unregisterTime\":null,\"registerTime\":");
    put_time(state, 0);
    if (out->status == USP_OK)
        put_tables(state);
    usp_interner_free(&state->functions);
    usp_interner_free(&state->stacks);
    usp_interner_free(&state->nodes);
}

static uint64_t thread_of(const usp_timed_sample *moment) {
    return (uint64_t)moment->pid << 32 | moment->thread_id;
}

static int compare_moments(const void *left, const void *right) {
    const usp_timed_sample *a = left, *b = right;
    if (thread_of(a) != thread_of(b))
        return thread_of(a) < thread_of(b) ? -1 : 1;
    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

void usp_write_firefox(usp_profile *profile, usp_unit unit, const char *title, usp_buffer *out) {
    enum { MILLISECOND = 1000000, MICROSECOND = 1000 };
    usp_timed_sample *moments = profile->moments.items;
    size_t count = profile->moments.count;
    writer state = {profile, unit, out, UINT64_MAX, .nodes = {.value_size = sizeof(uint32_t)}};
    if (count)
        qsort(moments, count, sizeof *moments, compare_moments);
    for (size_t i = 0; i < count; i++)
        state.origin_ns = usp_min(state.origin_ns, moments[i].time_ns);
    uint64_t period = usp_is_time(unit) ? usp_profile_period(profile) : 0;
    usp_put_text(
        out,
        "{\"meta\":{\"version\":27,\"preprocessedProfileVersion\":47,\"startTime\":0,"
        "\"processType\":0,\"stackwalk\":1,\"symbolicated\":true,\"markerSchema\":[],"
        "\"sampleUnits\":{\"time\":\"ms\",\"eventDelay\":\"ms\",\"threadCPUDelta\":\"\\u00b5s\"},"
        "\"categories\":[{\"name\":\"User\",\"color\":\"yellow\",\"subcategories\":[\"Other\"]},"
        "{\"name\":\"Kernel\",\"color\":\"orange\",\"subcategories\":[\"Other\"]},"
        "{\"name\":\"Generated\",\"color\":\"green\",\"subcategories\":[\"Other\"]},"
        "{\"name\":\"Other\",\"color\":\"grey\",\"subcategories\":[\"Other\"]}],\"product\":");
    usp_put_json(out, title);
    usp_put_text(out, ",\"interval\":");
    put_milliseconds(out, period >= MICROSECOND ? period : MILLISECOND);
    usp_put_text(out, "},\"libs\":[],\"pages\":[],\"threads\":[");
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && thread_of(&moments[end]) == thread_of(&moments[start]))
            end++;
        state.moments = moments + start;
        state.moment_count = end - start;
        if (!start || state.process->pid != moments[start].pid)
            state.process = &moments[end - 1];
        usp_put_text(out, start ? "," : "");
        put_thread(&state);
    }
    usp_put_text(out, "]}\n");
    usp_free(state.path.items);
}
