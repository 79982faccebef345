/* Telling which part of a binary a mapping is, from its length alone. */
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
