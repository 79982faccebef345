#include "names_ahead.h"

#include "console.h"

#include <stdatomic.h>

enum { MOST_FRAMES = 128 };

typedef struct {
    struct {
        usp_module *module;
        uint64_t address;
    } frames[MOST_FRAMES];
    size_t listed, named;
} frame_list;

/* A module is read by one thread at a time. So the other thread takes the first that is met, which
 * is mostly the C library with its debug file, and this one the rest. */
static frame_list theirs, ours;
/* Of theirs. Whoever raises this from 0 starts a thread, which ends as it falls to 0. */
static atomic_size_t waiting;
static atomic_bool is_stopping;

static void name_next(frame_list *list, usp_symbolizer *symbolizer) {
    usp_module *module = list->frames[list->named].module;
    uint64_t address = list->frames[list->named++].address;
    usp_symbol symbol;
    if (!atomic_load(&is_stopping))
        usp_symbolize(symbolizer, module, address, 0, &symbol, 1);
    usp_module_release(module);
}

static void name_waiting(void *symbolizer) {
    do
        name_next(&theirs, symbolizer);
    while (atomic_fetch_sub(&waiting, 1) > 1);
}

void name_ahead(void *symbolizer, usp_module *module, uint64_t address) {
    frame_list *list = !theirs.listed || theirs.frames[0].module == module ? &theirs : &ours;
    for (size_t i = 0; i < list->listed; i++)
        if (list->frames[i].address == address)
            return;
    if (list->listed == MOST_FRAMES)
        return;
    list->frames[list->listed].module = usp_module_retain(module);
    list->frames[list->listed++].address = address;
    if (list == &theirs && !atomic_fetch_add(&waiting, 1) &&
        start_thread(NULL, name_waiting, symbolizer) != USP_OK)
        name_waiting(symbolizer);
}

void name_the_rest_ahead(usp_symbolizer *symbolizer) {
    while (ours.named < ours.listed)
        name_next(&ours, symbolizer);
}

void stop_naming_ahead(void) {
    atomic_store(&is_stopping, true);
    name_the_rest_ahead(NULL);
    while (atomic_load(&waiting))
        give_way();
    atomic_store(&is_stopping, false);
    theirs.listed = theirs.named = ours.listed = ours.named = 0;
}
