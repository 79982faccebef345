/* What a binary's code tells of a frame that came as text. */
#include "space/module.h"

#include <unspool/pasted.h>

usp_status usp_module_find_mapping(usp_module *module, uint64_t length, uint64_t *offset) {
    static const uint64_t page_sizes[] = {4 << 10, 16 << 10, 64 << 10};
    const usp_image_file *file = usp_module_load_part(module, USP_FILE_IMAGE);
    size_t found = 0;
    for (size_t n = 0; file && !found && n < USP_COUNT(page_sizes); n++) {
        for (size_t i = 0; i < file->image.segment_count; i++) {
            const usp_segment *segment = &file->image.segments[i];
            uint64_t start = segment->address - segment->address % page_sizes[n];
            uint64_t end = usp_align_up(segment->address + segment->size, page_sizes[n]);
            if (segment->is_code && end - start == length) {
                *offset = start - file->image.base;
                found++;
            }
        }
    }
    return found == 1 ? USP_OK : USP_ERROR_NOT_FOUND;
}

static bool is_signal_trampoline(const usp_image *image, uint64_t address) {
    usp_answer answer = {0};
    const usp_front_end *source;
    return usp_image_find_rule(image, (usp_query){address, true}, NULL, &answer, &source) ==
               USP_LOOKUP_FOUND &&
           (answer.rule.flags & USP_RULE_SIGNAL_FRAME);
}

usp_status usp_module_check_return(usp_module *module, uint64_t offset) {
    const usp_image_file *file = usp_module_load_part(module, USP_FILE_IMAGE);
    /* Text may have dropped the bits that tell which instruction set to read. */
    if (!file || !file->image.arch || file->image.arch->mode_bits)
        return USP_ERROR_NOT_FOUND;
    const usp_image *image = &file->image;
    uint64_t address = image->base + offset, target;
    usp_span before = usp_image_bytes(image, address - USP_LONGEST_CALL, USP_LONGEST_CALL);
    if (before.size != USP_LONGEST_CALL || is_signal_trampoline(image, address))
        return USP_ERROR_NOT_FOUND;
    bool is_planted = image->is_planted && image->is_planted(image, address);
    const usp_arch *arch = usp_image_arch_at(image, address - 1);
    return is_planted || arch->call_before(before, address, &target) ? USP_OK : USP_ERROR_MISMATCH;
}
