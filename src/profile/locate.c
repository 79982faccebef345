/* From a walk's addresses to the frames of a sample. */
#include "unwind/space.h"

#include <unspool/samples.h>

void usp_locate_frames(usp_space *space, const uint64_t *pcs, size_t count, uint32_t first_flags,
                       usp_sample_frame *frames) {
    usp_gate_pass pass = usp_gate_enter(&space->modules.gate);
    for (size_t i = 0; i < count; i++) {
        uint32_t flags = i ? USP_FRAME_AFTER_CALL : first_flags & USP_FRAME_AFTER_CALL;
        usp_module *module = usp_map_at(&space->modules, pcs[i] - flags);
        frames[i] = (usp_sample_frame){
            .offset = pcs[i] - (module ? module->info.base : 0), .module = module, .flags = flags};
        if (module && module->info.format == USP_FORMAT_RUNTIME)
            frames[i].flags |= USP_FRAME_GENERATED;
    }
    usp_gate_leave(pass);
}
