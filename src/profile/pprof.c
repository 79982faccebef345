/* pprof's profile.proto. Our ids serve as its ids, and those of texts as its string indexes. */
#include "base/text.h"
#include "profile/deflate.h"
#include "profile/profile.h"
#include "space/module.h"

enum { SAMPLE_TYPE = 1, SAMPLE = 2, MAPPING = 3, LOCATION = 4, FUNCTION = 5, STRING_TABLE = 6 };
enum { PERIOD_TYPE = 11, PERIOD = 12 };

typedef struct {
    usp_profile *profile;
    usp_unit unit;
    uint64_t *module_counts; /* Of the samples whose stacks pass through each, roughly. */
    usp_buffer *out;
    usp_buffer message, part;
} encoder;

/* A message whose fields are numbers, counted from 1. Zero is the default, and left out. */
#define PUT_NUMBERS(buffer, ...) \
    put_numbers(buffer, (uint64_t[]){__VA_ARGS__}, USP_COUNT(((uint64_t[]){__VA_ARGS__})))

static void put_numbers(usp_buffer *to, const uint64_t *fields, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (fields[i]) {
            usp_put_uleb(to, (i + 1) << 3);
            usp_put_uleb(to, fields[i]);
        }
    }
}

static void put_bytes(usp_buffer *to, uint64_t field, const void *bytes, size_t size) {
    enum { LENGTH_DELIMITED = 2 };
    usp_put_uleb(to, field << 3 | LENGTH_DELIMITED);
    usp_put_uleb(to, size);
    usp_put(to, bytes, size);
}

/* Empties `from` into a field. */
static void put_field(usp_buffer *to, uint64_t field, usp_buffer *from) {
    put_bytes(to, field, from->bytes.items, from->bytes.count);
    from->bytes.count = 0;
    to->status = to->status == USP_OK ? from->status : to->status;
}

static uint64_t text(encoder *state, const char *string) {
    uint32_t id = usp_profile_text(state->profile, string);
    if (!id)
        state->out->status = USP_ERROR_NO_MEMORY;
    return *string ? id : 0;
}

static void put_sample_types(encoder *state) {
    usp_unit unit = state->unit;
    static const char *const names[][3] = {
        [USP_UNIT_EVENTS] = {"samples", "events", "count"},
        [USP_UNIT_CPU_NS] = {"samples", "cpu", "nanoseconds"},
        [USP_UNIT_WALL_NS] = {"samples", "wall", "nanoseconds"},
        [USP_UNIT_BYTES] = {"objects", "space", "bytes"},
        [USP_UNIT_ALLOCATIONS] = {"objects", "allocations", "count"}};
    const char *const *name = names[unit < USP_COUNT(names) ? unit : USP_UNIT_EVENTS];
    PUT_NUMBERS(&state->message, text(state, name[0]), text(state, "count"));
    put_field(state->out, SAMPLE_TYPE, &state->message);
    PUT_NUMBERS(&state->message, text(state, name[1]), text(state, name[2]));
    put_field(state->out, SAMPLE_TYPE, &state->message);
    PUT_NUMBERS(&state->message, text(state, name[1]), text(state, name[2]));
    put_field(state->out, PERIOD_TYPE, &state->message);
    usp_put_uleb(state->out, PERIOD << 3);
    usp_put_uleb(state->out, unit == USP_UNIT_BYTES
                                 ? 1
                                 : usp_min(usp_profile_period(state->profile), INT64_MAX));
}

/* The id of the thread's name if the site is one, or else 0. */
static uint32_t thread_of(const usp_profile *profile, uint32_t site_id) {
    const usp_profile_site *site = usp_interned_key(&profile->sites, site_id);
    const usp_function *function = usp_profile_function_at(profile, site->lines[0].function);
    return function->module ? 0 : function->name;
}

static void put_sample(encoder *state, uint32_t node) {
    enum { LOCATIONS = 1, VALUES = 2, LABEL = 3 };
    const usp_profile *profile = state->profile;
    const usp_amount *amount = usp_interned_value(&profile->nodes, node);
    if (!amount->count)
        return;
    uint32_t thread = 0, module = 0;
    const usp_profile_site *site = NULL;
    while (node) {
        const usp_edge *edge = usp_interned_key(&profile->nodes, node);
        node = edge->parent;
        site = usp_interned_key(&profile->sites, edge->target);
        state->module_counts[site->module] += site->module != module ? amount->count : 0;
        module = site->module;
        if (node || !(thread = thread_of(profile, edge->target)))
            usp_put_uleb(&state->part, edge->target);
    }
    put_field(&state->message, LOCATIONS, &state->part);
    usp_put_uleb(&state->part, amount->count);
    usp_put_uleb(&state->part, amount->weight);
    put_field(&state->message, VALUES, &state->part);
    if (thread) {
        PUT_NUMBERS(&state->part, text(state, "thread"), thread);
        put_field(&state->message, LABEL, &state->part);
    }
    const char *const keys[] = {"pid", "tid"};
    for (size_t i = 0; thread && i < USP_COUNT(keys); i++) {
        uint32_t id = (uint32_t)(i ? site->offset : site->offset >> 32);
        PUT_NUMBERS(&state->part, text(state, keys[i]), 0, id);
        if (id)
            put_field(&state->message, LABEL, &state->part);
        state->part.bytes.count = 0;
    }
    put_field(state->out, SAMPLE, &state->message);
}

/* Every mapping starts at 0, so that addresses are offsets, and says that it is already named. */
static void put_mapping(encoder *state, uint32_t id) {
    const usp_module_info *info = &usp_profile_module(state->profile, id)->info;
    PUT_NUMBERS(&state->message, id, 0, info->length, 0,
                text(state, *info->path ? info->path : info->name), text(state, info->code_id), 1,
                1, 1, 1);
    put_field(state->out, MAPPING, &state->message);
}

static void put_location(encoder *state, uint32_t id) {
    enum { LINE = 4 };
    const usp_profile_site *site = usp_interned_key(&state->profile->sites, id);
    PUT_NUMBERS(&state->message, id, site->module, site->offset);
    for (uint32_t i = 0; i < site->line_count; i++) {
        PUT_NUMBERS(&state->part, site->lines[i].function, site->lines[i].line);
        put_field(&state->message, LINE, &state->part);
    }
    put_field(state->out, LOCATION, &state->message);
}

static bool is_library(const char *name) {
    const char *extension = strrchr(name, '.');
    return *name == '[' || strstr(name, ".so.") ||
           (extension && (strcmp(extension, ".so") == 0 || strcmp(extension, ".dylib") == 0 ||
                          usp_equal_ignoring_case(extension, ".dll") ||
                          usp_equal_ignoring_case(extension, ".sys")));
}

/* pprof takes the first mapping for the program. Of several, that is the one with most samples. */
static uint32_t main_module(const encoder *state) {
    uint32_t best = 0;
    for (uint32_t id = 1; id <= usp_interned_count(&state->profile->modules); id++)
        if (!is_library(usp_profile_module(state->profile, id)->info.name) &&
            state->module_counts[id] > (best ? state->module_counts[best] : 0))
            best = id;
    return best;
}

static void encode(void *context, usp_buffer *out) {
    encoder *state = context;
    const usp_profile *profile = state->profile;
    state->out = out;
    put_sample_types(state);
    for (uint32_t id = 1; id <= usp_interned_count(&profile->nodes); id++)
        put_sample(state, id);
    uint32_t first = main_module(state);
    if (first)
        put_mapping(state, first);
    for (uint32_t id = 1; id <= usp_interned_count(&profile->modules); id++)
        if (id != first)
            put_mapping(state, id);
    for (uint32_t id = 1; id <= usp_interned_count(&profile->sites); id++)
        if (!thread_of(profile, id))
            put_location(state, id);
    for (uint32_t id = 1; id <= usp_interned_count(&profile->functions); id++) {
        const usp_function *function = usp_profile_function_at(profile, id);
        PUT_NUMBERS(&state->message, id, function->name, 0, function->file);
        put_field(out, FUNCTION, &state->message);
    }
    put_bytes(out, STRING_TABLE, "", 0);
    for (uint32_t id = 1; id <= usp_interned_count(&profile->texts); id++)
        put_bytes(out, STRING_TABLE, usp_interned_key(&profile->texts, id),
                  usp_interned_size(&profile->texts, id));
}

void usp_write_pprof(usp_profile *profile, usp_unit unit, usp_buffer *out) {
    encoder state = {profile, unit,
                     .module_counts = usp_alloc((size_t)usp_interned_count(&profile->modules) + 1,
                                                sizeof(uint64_t))};
    if (!state.module_counts)
        out->status = USP_ERROR_NO_MEMORY;
    else if (!usp_deflate(out, USP_GZIP_WELL, encode, &state))
        encode(&state, out); /* pprof reads it uncompressed too. */
    usp_free(state.module_counts);
    usp_free(state.message.bytes.items);
    usp_free(state.part.bytes.items);
}
