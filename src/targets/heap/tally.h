/* A tally is the shared memory in which a process adds up its allocations by stack. The recorder
 * holds it too, so the sums outlast a crash, an exec or SIGKILL. The heap library writes it.
 *
 * It is a header and then entries, which are only appended. */
#ifndef USP_TARGETS_HEAP_TALLY_H
#define USP_TARGETS_HEAP_TALLY_H

#include <stdatomic.h>
#include <stdint.h>

/* Holds the name of the recorder's abstract socket, a colon, and a secret. A process sends the
 * secret there, with the descriptor of its tally. */
#define USP_TALLY_VARIABLE "UNSPOOL_HEAP"

/* Follows that if a process has counted the start of this one among its `launches`. */
#define USP_TALLY_LAUNCHED "+"

enum {
    USP_TALLY_VERSION = 1,
    USP_TALLY_SECRET = 32,
    USP_TALLY_HEAPS = 64,
    USP_TALLY_DEPTH = 1 << 16,
    USP_TALLY_OFFSET_BITS = 48
};

typedef struct usp_tally_heap {
    char name[48];
    uint64_t live, peak;  /* In bytes. */
    uint64_t peak_number; /* Counts the times that `peak` has risen. */
} usp_tally_heap;

typedef struct usp_tally {
    uint32_t version;
    uint32_t heap_count;
    _Alignas(8) _Atomic uint64_t used; /* Where the entries end. */
    _Atomic uint64_t lost;             /* Allocations for which there was no room, or no turn. */
    /* The programs that it has started, less 1 if its own start was counted so. What is left of
     * the sum over all processes was not recorded. */
    _Atomic int64_t launches;
    usp_tally_heap heaps[USP_TALLY_HEAPS];
} usp_tally;

/* Modules and threads are each numbered from 1. */
enum { USP_TALLY_MODULE = 1, USP_TALLY_THREAD = 2, USP_TALLY_SITE = 3 };

typedef struct usp_tally_entry {
    uint32_t kind;
    uint32_t size; /* Of all of it; a multiple of 8. */
} usp_tally_entry;

/* Its build id and its path follow, each terminated. */
typedef struct usp_tally_module {
    usp_tally_entry entry;
    uint64_t base, length;
} usp_tally_module;

typedef struct usp_tally_thread {
    usp_tally_entry entry;
    uint64_t id;
    char name[16];
} usp_tally_thread;

typedef struct usp_tally_sum {
    uint64_t count, bytes;
} usp_tally_sum;

/* What one thread has allocated from one heap with one stack.
 *
 * A new peak would have to copy `live` of every site. Instead a site copies it when it next
 * changes, so its share of the peak is `live` as long as its `peak_number` is behind the heap's.
 *
 * The frames that it does not share follow, innermost first. Each is 64 bits: a module's number or
 * 0, above an offset. */
typedef struct usp_tally_site {
    usp_tally_entry entry;
    usp_tally_sum allocated, live, at_peak;
    uint64_t peak_number;
    uint8_t heap, stop;
    uint16_t thread;
    uint32_t shared; /* How many outer frames are those of the site before it. */
} usp_tally_site;

#endif
