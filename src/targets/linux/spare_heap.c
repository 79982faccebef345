#include "targets/linux/spare_heap.h"

#include "base/os.h"
#include "targets/linux/import_slots.h"
#include "targets/linux/self_memory.h"

#include <malloc.h>
#include <string.h>

/* Small blocks are cut from regions and never reused; large ones have pages of their own. */
enum { REGION = 4 << 20, LARGE = 32 << 10, ALIGNMENT = 16, MOST_SLOTS = 4096 };

typedef struct {
    _Alignas(ALIGNMENT) size_t size;
    uintptr_t seal; /* Tells our blocks from the old heap's. */
} header;

static char *region;
static size_t used;

static void *allocate(size_t size) {
    size_t whole = (size_t)usp_align_up(sizeof(header) + size, ALIGNMENT);
    header *block = NULL;
    if (size >= LARGE) {
        block = size < PTRDIFF_MAX ? usp_pages_alloc(sizeof(header) + size) : NULL;
    } else {
        if (!region || whole > REGION - used) {
            region = usp_pages_alloc(REGION);
            used = 0;
        }
        block = region ? (void *)(region + used) : NULL;
        used += whole;
    }
    if (!block)
        return NULL;
    *block = (header){size, ~(uintptr_t)block};
    return block + 1;
}

static void *allocate_zeroed(size_t count, size_t size) {
    return size && count > SIZE_MAX / size ? NULL : allocate(count * size);
}

static USP_NO_SANITIZE header *own_header(void *bytes) {
    header *block = (header *)((uintptr_t)bytes - sizeof *block);
    bool is_readable = bytes && ((uintptr_t)bytes % 4096 >= sizeof *block ||
                                 usp_linux_is_readable((uintptr_t)block));
    return is_readable && block->seal == ~(uintptr_t)block ? block : NULL;
}

static void release(void *bytes) {
    header *block = own_header(bytes);
    if (block && block->size >= LARGE)
        usp_pages_free(block, sizeof *block + block->size);
}

static void *reallocate(void *bytes, size_t size) {
    const header *block = own_header(bytes);
    void *larger = allocate(size);
    if (larger && bytes) {
        memcpy(larger, bytes, usp_clamp(block ? block->size : malloc_usable_size(bytes), size));
        release(bytes);
    }
    return larger;
}

static const struct {
    const char *name;
    usp_any_function function;
} replacements[] = {{"malloc", (usp_any_function)allocate},
                    {"calloc", (usp_any_function)allocate_zeroed},
                    {"realloc", (usp_any_function)reallocate},
                    {"free", (usp_any_function)release}};

/* Noted ahead of time, since the loader's lock may be held at the crash. */
static struct {
    usp_import_slot slot;
    size_t replacement;
} slots[MOST_SLOTS];
static size_t slot_count;

static void note_slot(void *context, const char *name, usp_import_slot slot) {
    (void)context;
    for (size_t i = 0; i < USP_COUNT(replacements) && slot_count < MOST_SLOTS; i++) {
        if (name[0] == replacements[i].name[0] && strcmp(name, replacements[i].name) == 0) {
            slots[slot_count].slot = slot;
            slots[slot_count++].replacement = i;
        }
    }
}

void usp_prepare_spare_heap(void) {
    slot_count = 0;
    usp_each_import_slot(note_slot, NULL);
}

void usp_use_spare_heap(void) {
    for (size_t i = 0; i < slot_count; i++)
        if (usp_linux_is_readable((uintptr_t)slots[i].slot.address)) /* It may be unloaded. */
            usp_redirect_import(slots[i].slot, replacements[slots[i].replacement].function);
}
