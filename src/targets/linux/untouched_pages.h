/* The kernel ends a stack's copy at the first page that is not resident, as in a buffer that was
 * never filled. Reading the page maps it. This needs no walk, so it can be done at once. */
#ifndef USP_TARGETS_LINUX_UNTOUCHED_PAGES_H
#define USP_TARGETS_LINUX_UNTOUCHED_PAGES_H

#include "targets/perf/event.h"

/* Zero but for the first two fields to begin with. */
typedef struct usp_page_toucher {
    usp_cpu cpu;
    size_t copy_size;    /* That of a whole copy; 0 to touch nothing. */
    uint64_t tried[512]; /* Most copies end where their stack does, again and again. */
} usp_page_toucher;

void usp_touch_pages_after(usp_page_toucher *toucher, const usp_event *sample);

#endif
