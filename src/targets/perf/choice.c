#include "targets/perf/choice.h"

/* Events are compared in pairs. perf opens a few, or one for each kind of core. */
enum { MOST_COMPARED = 1024 };

static size_t compared_count(const usp_perf_choice *choice) {
    return usp_clamp(choice->all.count, MOST_COMPARED);
}

static void mark_usable(usp_perf_choice *choice) {
    usp_perf_event *all = choice->all.items;
    bool has_copies = false;
    for (size_t i = 0; i < compared_count(choice); i++)
        has_copies |= usp_perf_has_stacks(&all[i].layout) && !all[i].layout.is_dummy;
    for (size_t i = 0; i < compared_count(choice); i++)
        all[i].is_usable = !all[i].layout.is_dummy &&
                           (has_copies ? usp_perf_has_stacks : usp_perf_has_chains)(&all[i].layout);
}

static bool adds_to(const usp_perf_event *event, const usp_perf_event *first) {
    return event->is_usable &&
           memcmp(event->layout.measure, first->layout.measure, sizeof first->layout.measure) == 0;
}

static void count_overlap(const usp_perf_choice *choice, usp_perf_event *event) {
    for (size_t i = 0; i < compared_count(choice); i++) {
        const usp_perf_event *other = &choice->all.items[i];
        if (other->is_read && other->samples && other->layout.counter == event->layout.counter) {
            event->overlap[false] += other->layout.sees_user;
            event->overlap[true] += other->layout.sees_kernel;
        }
    }
}

static void choose_with_kin(usp_perf_choice *choice, size_t first) {
    usp_perf_event *all = choice->all.items;
    choice->chosen = first + 1;
    for (size_t i = first; i < compared_count(choice); i++)
        all[i].is_read = adds_to(&all[i], &all[first]);
    for (size_t i = first; i < compared_count(choice); i++)
        count_overlap(choice, &all[i]);
}

usp_status usp_choice_begin(usp_perf_choice *choice, size_t wanted, usp_error *error) {
    usp_perf_event *all = choice->all.items;
    if (!choice->all.count)
        return usp_fail(error, USP_ERROR_FORMAT, "it describes no events");
    if (wanted > choice->all.count)
        return usp_fail(error, USP_ERROR_ARGUMENT, "it has no event %zu, only %zu", wanted,
                        choice->all.count);
    mark_usable(choice);
    size_t usable = 0, last = 0;
    for (size_t i = 0; i < compared_count(choice); i++) {
        usable += all[i].is_usable;
        last = all[i].is_usable ? i + 1 : last;
    }
    if (wanted ? !usp_perf_has_stacks(&all[wanted - 1].layout) &&
                     !usp_perf_has_chains(&all[wanted - 1].layout)
               : !usable)
        return usp_fail(error, USP_ERROR_UNSUPPORTED,
                        "its samples have no stacks; record with `perf record --call-graph "
                        "dwarf`");
    if (wanted || usable == 1) {
        choice->chosen = wanted ? wanted : last;
        all[choice->chosen - 1].is_read = true;
    }
    return USP_OK;
}

static uint64_t samples_with_kin(const usp_perf_choice *choice, size_t index) {
    const usp_perf_event *all = choice->all.items;
    uint64_t samples = 0;
    for (size_t i = 0; i < compared_count(choice); i++)
        samples += adds_to(&all[i], &all[index]) ? all[i].samples : 0;
    return samples;
}

/* The order is the user's, so the first serves unless it has next to nothing. */
void usp_choice_settle(usp_perf_choice *choice) {
    enum { FAIR_SHARE = 10 };
    uint64_t most = 0;
    for (size_t i = 0; i < compared_count(choice); i++)
        most = usp_max(most, samples_with_kin(choice, i));
    size_t first = 0;
    while (!choice->all.items[first].is_usable ||
           FAIR_SHARE * samples_with_kin(choice, first) < most)
        first++;
    choose_with_kin(choice, first);
}

bool usp_choice_left_out(const usp_perf_choice *choice) {
    for (size_t i = 0; i < choice->all.count; i++)
        if (!choice->all.items[i].is_read && choice->all.items[i].samples)
            return true;
    return false;
}

bool usp_choice_sees_kernel(const usp_perf_choice *choice) {
    for (size_t i = 0; i < choice->all.count; i++)
        if (choice->all.items[i].is_read && choice->all.items[i].layout.sees_kernel)
            return true;
    return false;
}
