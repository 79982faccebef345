/* One function's callers, callees and lines. */
#include "base/out_of_memory.h"
#include "base/sized.h"
#include "profile/names.h"
#include "profile/profile.h"

#include <stdlib.h>

enum { MATCHES, CALLERS, CALLEES, LINES, LIST_COUNT };

typedef struct {
    usp_profile_part part;
    uint32_t node; /* The last whose samples were added. */
} counted_part;

typedef struct {
    usp_profile *profile;
    bool *matches; /* By function. */
    usp_interner lists[LIST_COUNT];
    uint32_t node;
    usp_amount amount; /* The node's. */
} inspection;

static bool count_part(inspection *state, size_t list, uint32_t text, uint32_t line, bool is_leaf) {
    counted_part *counted =
        usp_intern_value(&state->lists[list], (uint32_t[]){text, line}, 2 * sizeof text);
    if (!counted || counted->node == state->node)
        return counted != NULL;
    usp_profile_part *part = &counted->part;
    counted->node = state->node;
    part->name = text ? usp_interned_key(&state->profile->texts, text) : "";
    part->line = line;
    part->total_count += state->amount.count;
    part->total_weight += state->amount.weight;
    part->self_count += is_leaf ? state->amount.count : 0;
    part->self_weight += is_leaf ? state->amount.weight : 0;
    return true;
}

/* From the innermost call outward. */
static bool count_stack(inspection *state) {
    const usp_profile *profile = state->profile;
    uint32_t callee = 0;
    bool has_memory = true, is_callee_leaf = false;
    for (uint32_t node = state->node; has_memory && node;) {
        const usp_edge *edge = usp_interned_key(&profile->nodes, node);
        const usp_profile_site *site = usp_interned_key(&profile->sites, edge->target);
        for (const usp_line *line = site->lines; line < site->lines + site->line_count; line++) {
            const usp_function *own = usp_profile_function_at(profile, line->function);
            if (state->matches[callee] && own->module)
                has_memory &= count_part(state, CALLERS, own->name, 0, is_callee_leaf);
            if (state->matches[line->function])
                has_memory &=
                    count_part(state, MATCHES, own->name, 0, !callee) &&
                    (!line->line || count_part(state, LINES, own->file, line->line, !callee)) &&
                    (!callee ||
                     count_part(state, CALLEES, usp_profile_function_at(profile, callee)->name, 0,
                                false));
            is_callee_leaf = !callee;
            callee = line->function;
        }
        node = edge->parent;
    }
    return has_memory;
}

static int compare_parts(const void *left, const void *right) {
    const usp_profile_part *a = left, *b = right;
    if (a->total_weight != b->total_weight)
        return a->total_weight > b->total_weight ? -1 : 1;
    if (a->total_count != b->total_count)
        return a->total_count > b->total_count ? -1 : 1;
    int order = strcmp(a->name, b->name);
    return order ? order : (a->line > b->line) - (a->line < b->line);
}

static bool list_parts(inspection *state, size_t list, const usp_profile_part **result,
                       size_t *count) {
    *count = usp_interned_count(&state->lists[list]);
    usp_profile_part *parts = usp_arena_alloc(&state->profile->summary, *count + 1, sizeof *parts);
    if (!parts)
        return false;
    for (uint32_t id = 1; id <= *count; id++)
        parts[id - 1] = ((counted_part *)usp_interned_value(&state->lists[list], id))->part;
    qsort(parts, *count, sizeof *parts, compare_parts);
    *result = parts;
    return true;
}

usp_status usp_profile_inspect(usp_profile *profile, const char *pattern,
                               usp_profile_details *details, usp_error *error) {
    if (!pattern || !details)
        return usp_fail(error, USP_ERROR_ARGUMENT, "inspecting needs a `pattern` and `details`");
    usp_oom_mark mark = usp_mark_oom();
    uint32_t functions = usp_interned_count(&profile->functions);
    usp_arena_free(&profile->summary);
    inspection state = {profile,
                        .matches = usp_arena_alloc(&profile->summary, (size_t)functions + 1, 1)};
    for (size_t list = 0; list < LIST_COUNT; list++)
        state.lists[list].value_size = sizeof(counted_part);
    bool has_memory = state.matches != NULL;
    for (uint32_t id = 1; has_memory && id <= functions; id++)
        state.matches[id] = usp_profile_function_at(profile, id)->module &&
                            usp_name_matches(pattern, usp_function_name(profile, id));
    for (state.node = 1; has_memory && state.node <= usp_interned_count(&profile->nodes);
         state.node++) {
        state.amount = *(usp_amount *)usp_interned_value(&profile->nodes, state.node);
        has_memory = !state.amount.count || count_stack(&state);
    }
    usp_profile_details ours = {0};
    has_memory = has_memory && list_parts(&state, MATCHES, &ours.matches, &ours.match_count) &&
                 list_parts(&state, CALLERS, &ours.callers, &ours.caller_count) &&
                 list_parts(&state, CALLEES, &ours.callees, &ours.callee_count) &&
                 list_parts(&state, LINES, &ours.lines, &ours.line_count);
    for (size_t list = 0; list < LIST_COUNT; list++)
        usp_interner_free(&state.lists[list]);
    if (!has_memory || usp_oom_since(mark))
        return usp_fail_no_memory(error);
    USP_SIZED_WRITE(usp_profile_details, line_count, details, &ours);
    return USP_OK;
}
