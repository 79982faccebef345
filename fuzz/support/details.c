#include "harness.h"

void touch_details(const usp_target *target) {
    usp_target_details details = {.size = sizeof details};
    usp_target_get_details(target, &details);
    const char *texts[] = {details.os_version, details.cpu_info,     details.gpu,
                           details.command,    details.subcode_name, details.assertion};
    for (size_t i = 0; i < USP_COUNT(texts); i++)
        REQUIRE(texts[i] && (touch(texts[i]), true));
    REQUIRE(details.main_module < 0 || usp_target_module(target, (uint32_t)details.main_module));
    usp_annotation note = {.size = sizeof note};
    int32_t module = -1;
    for (uint32_t i = 0; usp_target_annotation(target, i, &note) == USP_OK; i++) {
        REQUIRE(note.module >= module);
        module = note.module;
        touch(note.key);
        touch(note.value);
    }
    REQUIRE(module < 0 || usp_target_module(target, (uint32_t)module));
    usp_thread_details thread = {.size = sizeof thread};
    for (uint32_t i = 0; usp_target_thread_details(target, i, &thread) == USP_OK; i++)
        for (size_t n = 0; n < thread.frame_count; n++)
            touch(thread.frames[n].symbol.function);
}
