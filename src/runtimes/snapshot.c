#include "runtimes/snapshot.h"

enum { PAGE = 4096, MOST_PAGES = 1 << 16 };

static const uint8_t *page_at(usp_snapshot *snapshot, uint64_t start) {
    const uint8_t *kept = start ? usp_dict_pointer(&snapshot->pages, start) : NULL;
    uint8_t bytes[PAGE];
    if (kept || !start || snapshot->pages.count == MOST_PAGES ||
        usp_memory_read(&snapshot->source, start, bytes, PAGE) != PAGE)
        return kept;
    kept = (const uint8_t *)usp_arena_text(&snapshot->arena, bytes, PAGE);
    return kept && usp_dict_put_pointer(&snapshot->pages, start, kept) ? kept : NULL;
}

size_t usp_snapshot_read(void *context, uint64_t address, void *buffer, size_t size) {
    size_t done = 0;
    while (done < size) {
        size_t at = (size_t)((address + done) % PAGE), part = usp_clamp(PAGE - at, size - done);
        const uint8_t *page = page_at(context, address + done - at);
        if (!page)
            break;
        memcpy((uint8_t *)buffer + done, page + at, part);
        done += part;
    }
    return done;
}

void usp_snapshot_free(usp_snapshot *snapshot) {
    usp_dict_free(&snapshot->pages);
    usp_arena_free(&snapshot->arena);
    *snapshot = (usp_snapshot){0};
}
