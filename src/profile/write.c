/* The formats that are text: folded stacks, speedscope and the flame graph. */
#include "base/sized.h"
#include "base/stream.h"
#include "profile/profile.h"

#include <errno.h>

typedef struct {
    const usp_profile *profile;
    usp_call_tree tree;
    const usp_write_options *options;
    bool shows_weights;
    const char *title;
    usp_buffer *out;
} writer;

static uint64_t value_of(const writer *state, usp_amount amount) {
    return state->shows_weights ? amount.weight : amount.count;
}

/* Calls `visit` for each stack that has a value, with the tree's `path` set to its functions. */
static void each_stack(const writer *state, const char *separator,
                       void (*visit)(const writer *state, const usp_call *call)) {
    const char *before = "";
    for (size_t i = 0; i < state->tree.count; i++) {
        const usp_call *call = &state->tree.calls[i];
        state->tree.path[call->depth] = call->function;
        if (!value_of(state, call->self))
            continue;
        usp_put_text(state->out, before);
        visit(state, call);
        before = separator;
    }
}

/* The format has no escapes, so a semicolon in a name becomes a colon. */
static void put_folded_stack(const writer *state, const usp_call *call) {
    for (uint32_t depth = 0; depth <= call->depth; depth++) {
        const char *name = usp_function_name(state->profile, state->tree.path[depth]);
        for (const char *end; (end = strchr(name, ';')); name = end + 1) {
            usp_put(state->out, name, (size_t)(end - name));
            usp_put_text(state->out, ":");
        }
        usp_put_text(state->out, name);
        usp_put_text(state->out, depth < call->depth ? ";" : " ");
    }
    usp_put_decimal(state->out, value_of(state, call->self));
    usp_put_text(state->out, "\n");
}

static void put_functions(const writer *state) {
    const usp_profile *profile = state->profile;
    for (uint32_t id = 1; id <= usp_interned_count(&profile->functions); id++) {
        const usp_function *function = usp_profile_function_at(profile, id);
        uint32_t file = function->file ? function->file : function->module;
        usp_put_text(state->out, id > 1 ? ",{\"name\":" : "{\"name\":");
        usp_put_json(state->out, usp_function_name(profile, id));
        usp_put_text(state->out, ",\"file\":");
        usp_put_json(state->out, file ? usp_interned_key(&profile->texts, file) : "");
        usp_put_text(state->out, "}");
    }
}

static void put_indexes(const writer *state, const usp_call *call) {
    for (uint32_t depth = 0; depth <= call->depth; depth++) {
        usp_put_text(state->out, depth ? "," : "[");
        usp_put_decimal(state->out, state->tree.path[depth] - 1);
    }
    usp_put_text(state->out, "]");
}

static void put_value(const writer *state, const usp_call *call) {
    usp_put_decimal(state->out, value_of(state, call->self));
}

static void write_speedscope(const writer *state) {
    usp_buffer *out = state->out;
    usp_put_text(out, "{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
                      "\"exporter\":\"unspool@" USP_VERSION "\",\"shared\":{\"frames\":[");
    put_functions(state);
    usp_put_text(out, "]},\"profiles\":[{\"type\":\"sampled\",\"name\":");
    usp_put_json(out, state->title);
    usp_put_text(out, state->shows_weights ? ",\"unit\":\"bytes\"" : ",\"unit\":\"none\"");
    usp_put_text(out, ",\"startValue\":0,\"endValue\":");
    usp_put_decimal(out, value_of(state, state->profile->total));
    usp_put_text(out, ",\"samples\":[");
    each_stack(state, ",", put_indexes);
    usp_put_text(out, "],\"weights\":[");
    each_stack(state, ",", put_value);
    usp_put_text(out, "]}]}\n");
}

static void put_number(usp_buffer *out, const char *before, uint64_t number) {
    usp_put_text(out, before);
    usp_put_decimal(out, number);
}

static void put_graph(const writer *state) {
    usp_buffer *out = state->out;
    put_number(out, "\"count\":", state->profile->total.count);
    put_number(out, ",\"weight\":", state->profile->total.weight);
    put_number(out, ",\"complete\":", state->profile->complete);
    usp_put_text(out, ",\"functions\":[");
    put_functions(state);
    usp_put_text(out, "],\"calls\":[");
    for (size_t i = 0; i < state->tree.count; i++) {
        const usp_call *call = &state->tree.calls[i];
        put_number(out, i ? "," : "", call->function - 1);
        put_number(out, ",", call->depth);
        put_number(out, ",", value_of(state, call->self));
    }
    usp_put_text(out, "]");
}

static void put_baseline(const writer *state) {
    writer earlier = *state;
    earlier.profile = state->options->baseline;
    usp_put_text(state->out, ",\"baseline\":{");
    if (usp_call_tree_build(earlier.profile, &earlier.tree))
        put_graph(&earlier);
    else
        state->out->status = USP_ERROR_NO_MEMORY;
    usp_put_text(state->out, "}");
    usp_call_tree_free(&earlier.tree);
}

static void write_flame_graph(const writer *state) {
    static const char page[] = {
#include "flame_graph.inc"
        0};
    static const char blank[] = "@PROFILE@";
    static const char *const units[] = {"events", "CPU", "wall", "bytes", "allocations"};
    const char *middle = strstr(page, blank);
    usp_unit unit = state->options->unit;
    usp_buffer *out = state->out;
    usp_put(out, page, (size_t)(middle - page));
    usp_put_text(out, "{\"title\":");
    usp_put_json(out, state->title);
    usp_put_text(out, ",\"unit\":");
    usp_put_json(out, units[unit < USP_COUNT(units) ? unit : USP_UNIT_EVENTS]);
    usp_put_text(out, state->shows_weights ? ",\"byWeight\":true" : ",\"byWeight\":false");
    put_number(out, ",\"lost\":", state->options->lost);
    usp_put_text(out, ",");
    put_graph(state);
    if (state->options->baseline)
        put_baseline(state);
    usp_put_text(out, "}");
    usp_put_text(out, middle + strlen(blank));
}

static void write_text(usp_profile *profile, const usp_write_options *options, usp_buffer *out) {
    uint32_t title = usp_profile_text(profile, options->title ? options->title : "Profile");
    /* Two profiles may have been sampled at different rates. */
    bool compares_weights =
        options->baseline && options->baseline->total.weight && profile->total.weight;
    writer state = {profile, .options = options,
                    .shows_weights = options->unit == USP_UNIT_BYTES || compares_weights,
                    .out = out};
    state.title = title ? usp_interned_key(&profile->texts, title) : NULL;
    if (state.title && options->format == USP_PROFILE_FIREFOX)
        usp_write_firefox(profile, options->unit, state.title, out);
    else if (!state.title || !usp_call_tree_build(profile, &state.tree))
        out->status = USP_ERROR_NO_MEMORY;
    else if (options->format == USP_PROFILE_FOLDED)
        each_stack(&state, "", put_folded_stack);
    else if (options->format == USP_PROFILE_SPEEDSCOPE)
        write_speedscope(&state);
    else
        write_flame_graph(&state);
    usp_call_tree_free(&state.tree);
}

usp_status usp_profile_write(usp_profile *profile, const usp_write_options *given,
                             usp_error *error) {
    usp_write_options options;
    usp_status status = USP_SIZED_READ(usp_write_options, path, &options, given, error);
    if (status != USP_OK)
        return status;
    if (options.format > USP_PROFILE_FIREFOX || (!options.write && !options.path))
        return usp_fail(error, USP_ERROR_ARGUMENT,
                        "writing a profile needs a known `format`, and `write` or `path`");
    if (options.format == USP_PROFILE_FIREFOX && !(profile->options.flags & USP_PROFILE_TIMELINE))
        return usp_fail(error, USP_ERROR_ARGUMENT,
                        "the Firefox Profiler's format needs a profile with USP_PROFILE_TIMELINE");
    if (options.baseline && options.format != USP_PROFILE_FLAME_GRAPH)
        return usp_fail(error, USP_ERROR_ARGUMENT, "only a flame graph can show a `baseline`");
    usp_output file = {.stream = options.write ? NULL : usp_stream_open(options.path, true)};
    if (!options.write && !file.stream)
        return usp_fail_errno(error, errno, options.path);
    usp_buffer out = {.write = file.stream ? usp_output_write : options.write,
                      .context = file.stream ? &file : options.context};
    if (options.format == USP_PROFILE_PPROF)
        usp_write_pprof(profile, options.unit, &out);
    else
        write_text(profile, &options, &out);
    status = usp_buffer_flush(&out);
    usp_free(out.bytes.items);
    int problem = file.stream ? usp_output_close(&file) : 0;
    if (problem)
        return usp_fail_errno(error, problem, options.path);
    if (status == USP_ERROR_NO_MEMORY)
        return usp_fail_no_memory(error);
    return status == USP_OK ? USP_OK : usp_fail(error, status, "the profile could not be written");
}
