/* What has changed between two profiles. Modules play no part, since builds get different names. */
#include "profile/profile.h"

#include <stdlib.h>

static usp_status add_side(usp_interner *changes, usp_profile *profile, bool is_after,
                           bool has_weights, usp_error *error) {
    usp_profile_summary summary = {.size = sizeof summary};
    usp_status status = usp_profile_summarize(profile, &summary, error);
    for (size_t i = 0; status == USP_OK && i < summary.function_count; i++) {
        const usp_profile_function *function = &summary.functions[i];
        usp_profile_change *change =
            usp_intern_value(changes, function->name, strlen(function->name));
        if (!change)
            return usp_fail_no_memory(error);
        change->name = function->name;
        *(is_after ? &change->self_after : &change->self_before) +=
            has_weights ? function->self_weight : function->self_count;
        *(is_after ? &change->total_after : &change->total_before) +=
            has_weights ? function->total_weight : function->total_count;
    }
    return status;
}

static uint64_t distance(uint64_t a, uint64_t b) {
    return usp_max(a, b) - usp_min(a, b);
}

static int compare_changes(const void *left, const void *right) {
    const usp_profile_change *a = left, *b = right;
    uint64_t ours = distance(a->self_before, a->self_after);
    uint64_t theirs = distance(b->self_before, b->self_after);
    if (ours == theirs) {
        ours = distance(a->total_before, a->total_after);
        theirs = distance(b->total_before, b->total_after);
    }
    return ours == theirs ? strcmp(a->name, b->name) : ours > theirs ? -1 : 1;
}

usp_status usp_profile_compare(usp_profile *profile, usp_profile *baseline,
                               const usp_profile_change **result, size_t *count, usp_error *error) {
    usp_interner changes = {.value_size = sizeof(usp_profile_change)};
    bool has_weights = profile->total.weight || baseline->total.weight;
    *result = NULL;
    *count = 0;
    usp_status status = add_side(&changes, baseline, false, has_weights, error);
    if (status == USP_OK)
        status = add_side(&changes, profile, true, has_weights, error);
    uint32_t total = usp_interned_count(&changes);
    usp_profile_change *all =
        status == USP_OK ? usp_arena_alloc(&profile->summary, (size_t)total + 1, sizeof *all)
                         : NULL;
    if (all) {
        for (uint32_t id = 1; id <= total; id++)
            all[id - 1] = *(usp_profile_change *)usp_interned_value(&changes, id);
        qsort(all, total, sizeof *all, compare_changes);
        *result = all;
        *count = total;
    }
    usp_interner_free(&changes);
    return all || status != USP_OK ? status : usp_fail_no_memory(error);
}
