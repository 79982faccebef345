/* Since Linux 6.12, a thread that asks for short turns on the CPU gets one as soon as it wakes,
 * instead of after a busy thread's. Its share stays the same, so this takes no privilege. */
#ifndef USP_TARGETS_LINUX_SHORT_TURNS_H
#define USP_TARGETS_LINUX_SHORT_TURNS_H

#include <stdbool.h>
#include <stdint.h>

/* Zero is a thread that has not asked. */
typedef struct usp_turns {
    bool are_short;
    uint64_t usual_ns;
} usp_turns;

/* For this thread, and those that it starts meanwhile. */
void usp_want_short_turns(usp_turns *turns, bool wants);

#endif
