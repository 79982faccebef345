/* What can be told of a frame from its image. */
#include "base/match.h"
#include "base/text.h"
#include "targets/apple/source.h"

void usp_apple_describe_image(const usp_apple_image *image, usp_apple_module *module) {
    usp_text debug_id = usp_text_in(module->debug_id, sizeof module->debug_id);
    if (*image->uuid)
        usp_text_add(&debug_id, "%s0", image->uuid);
    module->info = (usp_module_info){.size = sizeof module->info,
                                     .format = USP_FORMAT_MACHO,
                                     .flags = USP_MODULE_UNTRUSTED_PATH,
                                     .base = image->base,
                                     .length = usp_max(image->size, 1),
                                     .path = image->path,
                                     .name = image->name,
                                     .code_id = image->uuid,
                                     .debug_id = module->debug_id};
}

bool usp_apple_name_is_doubtful(const usp_apple_report *report, const usp_apple_frame *frame) {
    const char *path = frame->image ? report->images.items[frame->image - 1].path : NULL;
    return !frame->file && !frame->is_kernel &&
           !(path && (usp_match(&path, "/usr/lib/") || usp_match(&path, "/System/")));
}

usp_stop_reason usp_apple_stop(const usp_apple_report *report, const usp_apple_frame *outermost) {
    static const char *const starters[] = {"dyld", "libdyld.dylib", "libsystem_pthread.dylib"};
    const char *name =
        outermost->image ? report->images.items[outermost->image - 1].name : outermost->image_name;
    const char *function = outermost->function;
    bool may_be_entry = !function || strstr(function, "start");
    for (size_t i = 0; name && may_be_entry && i < USP_COUNT(starters); i++)
        if (strcmp(name, starters[i]) == 0)
            return USP_STOP_COMPLETE;
    return outermost->is_kernel ? USP_STOP_COMPLETE : USP_STOP_STACK_COPY_ENDED;
}
