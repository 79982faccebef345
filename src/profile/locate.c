/* From a walk's addresses to the frames of a sample. */
#include "profile/stack_table.h"
#include "space/space.h"

#include <unspool/samples.h>

static bool covers(const usp_module *module, uint64_t address) {
    return module && address - module->info.base < module->info.length;
}

static usp_module *module_now(usp_space *space, uint64_t address, bool was_vacant) {
    usp_pin pin = usp_space_pin_current(space, address, false);
    usp_module *module = pin.module;
    /* Generated code is often registered after it has run, but a library cannot be. */
    if (module && was_vacant && module->info.format != USP_FORMAT_RUNTIME)
        module = NULL;
    usp_unpin(&pin);
    return module;
}

void usp_locate_frames(usp_space *space, const uint64_t *pcs, size_t count, uint32_t first_flags,
                       usp_sample_frame *frames) {
    usp_module *const *bound = space->host ? usp_modules_of_interned(pcs) : NULL;
    usp_module *current = NULL;
    for (size_t i = 0; i < count; i++) {
        uint32_t flags = i ? USP_FRAME_AFTER_CALL : first_flags & USP_FRAME_AFTER_CALL;
        uint64_t address = pcs[i] - flags;
        usp_module *module = bound ? bound[i] : NULL;
        if (module == USP_VACANT)
            module = module_now(space, address, true);
        else if (!covers(module, address))
            module = current =
                covers(current, address) ? current : module_now(space, address, false);
        frames[i] = (usp_sample_frame){
            .offset = pcs[i] - (module ? module->info.base : 0), .module = module, .flags = flags};
        if (module && module->info.format == USP_FORMAT_RUNTIME)
            frames[i].flags |= USP_FRAME_GENERATED;
    }
}
