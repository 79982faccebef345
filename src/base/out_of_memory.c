#include "base/out_of_memory.h"

#include "base/hash.h"
#include "base/os.h"

/* Not thread-local storage, whose first use can allocate. */
static _Atomic usp_oom_mark *own_counter(void) {
    static _Atomic usp_oom_mark counters[1024];
    return &counters[usp_hash(usp_thread_handle()) % USP_COUNT(counters)];
}

usp_oom_mark usp_mark_oom(void) {
    return atomic_load_explicit(own_counter(), memory_order_relaxed);
}

bool usp_oom_since(usp_oom_mark mark) {
    return usp_mark_oom() != mark;
}

void usp_note_oom(void) {
    atomic_fetch_add_explicit(own_counter(), 1, memory_order_relaxed);
}

bool usp_has_room(uint64_t size) {
    enum { HEAP_GROWTH = 256 << 10 }; /* malloc asks the system for more than it needs. */
    size_t wanted = usp_clamp(size, SIZE_MAX / 2) + HEAP_GROWTH;
    void *room = usp_pages_alloc(wanted);
    usp_pages_free(room, wanted);
    return room != NULL;
}
