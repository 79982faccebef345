/* Without code, a live return address cannot be told from one that an earlier call has left among
 * a frame's locals. Leaving a frame out misleads less than inventing one, so a candidate needs
 * something in its favour. The thresholds are set by `./dev accuracy`. */
#include "unwind/missing_code.h"

enum {
    USUAL_FUNCTION = 1024,
    NEIGHBOURS = 4096, /* Functions of one source file lie together, and mostly call each other. */
    SMALL_FRAME = 14,  /* In words: little but saved registers, which cannot be stale. */
    LARGE_FRAME = 80,
    FEW = 2,
    FUNCTION_ALIGNMENT = 16
};

static bool is_in_entered(const usp_unseen_frames *frames, uint64_t pc) {
    return frames->entry && pc - frames->entry < USUAL_FUNCTION;
}

static bool are_neighbours(uint64_t a, uint64_t b) {
    return a - b + NEIGHBOURS < 2 * NEIGHBOURS;
}

/* Nothing above a frame of the function that the known caller called can be live. */
bool usp_unseen_add(usp_unseen_frames *frames, uint64_t pc, uint32_t word) {
    bool is_last = pc != frames->entry && is_in_entered(frames, pc);
    if (is_last || (pc % FUNCTION_ALIGNMENT && frames->count + 1 < USP_COUNT(frames->each)))
        frames->each[frames->count++] = (struct usp_unseen_frame){pc, word};
    return !is_last;
}

/* Leftovers come from calls that are made often, such as those inside malloc. */
static bool is_repeated(const usp_unseen_frames *frames, size_t index) {
    for (size_t i = 0; i < frames->count; i++)
        if (i != index && frames->each[i].pc == frames->each[index].pc)
            return true;
    return false;
}

const struct usp_unseen_frame *usp_unseen_choose(const usp_unseen_frames *frames) {
    if (!frames->count || is_in_entered(frames, frames->pc))
        return NULL;
    const struct usp_unseen_frame *last = &frames->each[frames->count - 1], *first = NULL;
    last = is_in_entered(frames, last->pc) ? last : NULL;
    uint64_t next_pc = last ? last->pc : frames->entry;
    size_t others = 0;
    for (size_t i = 0; i < frames->count - !!last; i++) {
        if (is_repeated(frames, i))
            continue;
        first = others ? first : &frames->each[i];
        next_pc = others++ == 1 ? frames->each[i].pc : next_pc;
    }
    if (!first)
        return last;
    bool is_neighbour = are_neighbours(first->pc, frames->pc);
    bool is_uncontested =
        others <= FEW && (last ? last->word : frames->words) - first->word <= LARGE_FRAME;
    bool is_likely =
        is_neighbour ? first->word <= LARGE_FRAME
                     : first->word <= SMALL_FRAME &&
                           (!first->word || is_uncontested || are_neighbours(first->pc, next_pc));
    return is_likely ? first : last;
}
