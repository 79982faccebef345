/* Noticing that memory ran out somewhere in a piece of work.
 *
 * Much code goes on without what it could not allocate, and its result then looks whole. So whoever
 * is about to keep a result, or to pass it off as whole, takes a mark first and asks afterwards:
 *
 *     usp_oom_mark mark = usp_mark_oom();
 *     parse(file);
 *     if (usp_oom_since(mark)) ...
 *
 * Marking and asking are async-signal-safe. */
#ifndef USP_BASE_OUT_OF_MEMORY_H
#define USP_BASE_OUT_OF_MEMORY_H

#include "base/compiler.h"

typedef uint32_t usp_oom_mark;

usp_oom_mark usp_mark_oom(void);

/* Whether an allocation has failed since `mark` on this thread, or on one of the few others that
 * happen to share its counter. */
bool usp_oom_since(usp_oom_mark mark);

/* usp_alloc and its kin call this themselves. It is for failures inside other libraries. */
void usp_note_oom(void);

/* For a library that crashes when an allocation fails: whether `size` bytes could be had just now.
 * Notes a failure if not. */
bool usp_has_room(uint64_t size);

/* Returns `block`, and notes a failure if that is NULL. */
static inline void *usp_note_allocation(void *block) {
    if (!block)
        usp_note_oom();
    return block;
}

#endif
