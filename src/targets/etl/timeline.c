#include "targets/etl/timeline.h"

#include <stdlib.h>

static int compare_mentions(const void *left, const void *right) {
    const usp_mention *a = left, *b = right;
    const uint64_t ours[] = {a->owner, a->start, a->end, a->time, a->phase, a->value},
                   theirs[] = {b->owner, b->start, b->end, b->time, b->phase, b->value};
    for (size_t i = 0; i < USP_COUNT(ours); i++)
        if (ours[i] != theirs[i])
            return ours[i] < theirs[i] ? -1 : 1;
    return 0;
}

bool usp_timeline_seal(usp_timeline *timeline) {
    usp_mention *all = timeline->mentions.items;
    if (!timeline->mentions.count)
        return true;
    qsort(all, timeline->mentions.count, sizeof *all, compare_mentions);
    for (uint32_t i = 0; i < timeline->mentions.count; i++) {
        bool is_new_owner = !i || all[i].owner != all[i - 1].owner;
        if (is_new_owner &&
            !(usp_vector_push(&timeline->bounds, timeline->histories.count) &&
              usp_dict_put(&timeline->owners, all[i].owner, timeline->bounds.count)))
            return false;
        if (!is_new_owner && all[i].start == all[i - 1].start && all[i].end == all[i - 1].end)
            timeline->histories.items[timeline->histories.count - 1].count++;
        else if (!usp_vector_push(&timeline->histories,
                                  (usp_history){{all[i].start, all[i].end, 0}, i, 1}))
            return false;
    }
    if (!usp_vector_push(&timeline->bounds, timeline->histories.count))
        return false;
    const size_t *bounds = timeline->bounds.items;
    for (size_t i = 1; i < timeline->bounds.count; i++)
        usp_intervals_index(timeline->histories.items + bounds[i - 1], bounds[i] - bounds[i - 1],
                            sizeof(usp_history));
    return true;
}

void usp_timeline_free(usp_timeline *timeline) {
    usp_free(timeline->mentions.items);
    usp_free(timeline->histories.items);
    usp_free(timeline->bounds.items);
    usp_dict_free(&timeline->owners);
}

const usp_mention *usp_timeline_find(const usp_timeline *timeline, uint32_t owner, uint64_t number,
                                     usp_moment moment) {
    enum { MOST_OVERLAPS = 256 };
    size_t bound = usp_dict_get(&timeline->owners, owner);
    if (!bound)
        return NULL;
    const size_t *bounds = timeline->bounds.items + bound - 1;
    struct {
        const usp_history *items;
        size_t count;
    } own = {timeline->histories.items + bounds[0], bounds[1] - bounds[0]};
    usp_interval_search search = usp_intervals_at(&own, number);
    const usp_mention *before = NULL, *after = NULL;
    const usp_history *history;
    for (unsigned i = 0; i < MOST_OVERLAPS && (history = usp_intervals_next(&search)); i++) {
        const usp_mention *mentions = timeline->mentions.items + history->first;
        size_t past = usp_count_up_to(mentions, history->count, sizeof *mentions, moment.time);
        if (past && (!before || mentions[past - 1].time > before->time))
            before = &mentions[past - 1];
        if (past < history->count && (!after || mentions[past].time < after->time))
            after = &mentions[past];
    }
    if (before && before->time >= moment.since && before->phase != USP_ENDS)
        return before;
    return after && after->time < moment.until && after->phase != USP_BEGINS ? after : NULL;
}

const usp_mention *usp_timeline_history(const usp_timeline *timeline, uint64_t id, size_t *count) {
    usp_interval_search search = usp_intervals_at(&timeline->histories, id);
    const usp_history *history = usp_intervals_next(&search);
    *count = history ? history->count : 0;
    return history ? timeline->mentions.items + history->first : NULL;
}
