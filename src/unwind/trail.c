#include "unwind/trail.h"

#include "base/alloc.h"
#include "base/error.h"

#include <string.h>

enum { DEFAULT_BYTES = 16384, LEAST_BYTES = 2048, MOST_BYTES = 1 << 19 };

size_t usp_trail_size(size_t requested) {
    size_t size = requested ? requested : DEFAULT_BYTES;
    return usp_clamp(usp_max(size, LEAST_BYTES), MOST_BYTES) & ~(size_t)63;
}

usp_trail *usp_trail_init(void *memory, size_t size) {
    usp_trail *trail = memory;
    size_t count = (size - sizeof *trail) / sizeof(usp_footprint);
    trail->end = trail->prints + count - 1;
    trail->capacity = count - 3; /* The library's own frame takes a footprint too. */
    return trail;
}

usp_status usp_trail_create(size_t bytes, usp_trail **trail, usp_error *error) {
    size_t size = usp_trail_size(bytes);
    void *memory = usp_alloc(size, 1);
    *trail = memory ? usp_trail_init(memory, size) : NULL;
    return memory ? USP_OK : usp_fail_no_memory(error);
}

void usp_trail_destroy(usp_trail *trail) {
    usp_free(trail);
}

void usp_trail_move_kept(usp_trail *trail) {
    size_t count = (size_t)(trail->kept_end - trail->kept);
    memmove(trail->fresh, trail->kept, count * sizeof *trail->kept);
    trail->fresh += count;
    trail->kept_end = NULL;
}
