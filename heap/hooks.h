/* What the stand-ins for C's and for C++'s allocators share. */
#ifndef HEAP_HOOKS_H
#define HEAP_HOOKS_H

#define EXPORT __attribute__((visibility("default")))

/* While it is not 0, calls come from the allocator, and are part of one that is counted. */
extern _Thread_local unsigned nesting;

#endif
