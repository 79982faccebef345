/* Keeping and giving out what details.h describes. */
#include "base/sized.h"
#include "formats/minidump/context.h"
#include "targets/target.h"

void usp_target_set_version(usp_target *target, const char *version) {
    const char *copy = version ? usp_arena_string(&target->arena, version) : NULL;
    if (copy)
        (void)usp_dict_put_pointer(&target->versions, target->modules.count - 1, copy);
}

/* Any number of annotations can point to one long text. */
void usp_target_annotate(usp_target *target, int32_t module, const char *group, usp_span key,
                         usp_span value) {
    enum { MOST_BYTES = 16 << 20, OVERHEAD = 128 };
    if (target->annotation_bytes > MOST_BYTES)
        return;
    target->annotation_bytes +=
        usp_clamp(OVERHEAD + (uint64_t)key.size + value.size, MOST_BYTES + 1);
    if (target->annotation_bytes > MOST_BYTES) {
        usp_target_warn(target, "annotations past the first 16 MiB are left out");
        return;
    }
    usp_kept_annotation kept = {(uint64_t)((uint32_t)module + 1) << 32 | target->annotations.count,
                                {.module = module,
                                 .group = group,
                                 .key = usp_arena_text(&target->arena, key.data, key.size),
                                 .value = usp_arena_text(&target->arena, value.data, value.size)}};
    if (kept.annotation.key && kept.annotation.value)
        (void)usp_vector_push(&target->annotations, kept);
}

void usp_thread_read_flags(usp_thread *thread, usp_span context) {
    thread->details.flags &= ~(uint32_t)USP_THREAD_HAS_FLAGS_REGISTER;
    if (!thread->problem &&
        usp_context_flags_register(thread->registers.cpu, context, &thread->details.flags_register))
        thread->details.flags |= USP_THREAD_HAS_FLAGS_REGISTER;
}

void usp_target_get_details(const usp_target *target, usp_target_details *details) {
    usp_target_details ours = target->details;
    const char **texts[] = {&ours.os_version,     &ours.cpu_info,          &ours.gpu,
                            &ours.command,        &ours.subcode_name,      &ours.assertion,
                            &ours.assertion_file, &ours.assertion_function};
    for (size_t i = 0; i < USP_COUNT(texts); i++)
        *texts[i] = *texts[i] ? *texts[i] : "";
    USP_SIZED_WRITE(usp_target_details, parameters, details, &ours);
}

const char *usp_target_module_version(const usp_target *target, uint32_t index) {
    const char *version = usp_dict_pointer(&target->versions, index);
    return version ? version : index < target->modules.count ? "" : NULL;
}

usp_status usp_target_annotation(const usp_target *target, uint32_t index,
                                 usp_annotation *annotation) {
    if (index >= target->annotations.count)
        return USP_ERROR_NOT_FOUND;
    USP_SIZED_WRITE(usp_annotation, value, annotation,
                    &target->annotations.items[index].annotation);
    return USP_OK;
}

usp_status usp_target_handle(const usp_target *target, uint32_t index, usp_handle_info *info) {
    if (index >= target->handles.count)
        return USP_ERROR_NOT_FOUND;
    USP_SIZED_WRITE(usp_handle_info, name, info, &target->handles.items[index]);
    return USP_OK;
}

usp_status usp_target_thread_details(const usp_target *target, uint32_t index,
                                     usp_thread_details *details) {
    if (index >= target->threads.count)
        return USP_ERROR_NOT_FOUND;
    USP_SIZED_WRITE(usp_thread_details, frame_count, details,
                    &target->threads.items[index].details);
    return USP_OK;
}
