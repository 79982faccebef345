/* image_facts FILE: prints what the analyser is told about an image, and the ranges of its tables.
 */
#include "space/image_cache.h"
#include "space/image_file.h"

#include <inttypes.h>
#include <stdio.h>

static void print_function(void *context, uint64_t address, const char *name) {
    (void)context;
    printf("function %" PRIx64 " %s\n", address, name ? name : "-");
}

int main(int argc, char **argv) {
    usp_image_file *file;
    if (argc != 2 || usp_image_cache_open(argv[1], 0, USP_CPU_UNKNOWN, &file, NULL) != USP_OK)
        return 1;
    const usp_image *image = &file->image;
    printf("id %s %s\n", image->code_id, image->debug_id);
    image->each_function(image, print_function, NULL);
    for (uint64_t slot = image->base; slot < image->base + image->size; slot += 4)
        if (image->import_at(image, slot))
            printf("import %" PRIx64 " %s\n", slot, image->import_at(image, slot));
    for (usp_range range = {0}; usp_image_next_function(image, range.end, &range);)
        printf("range %" PRIx64 " %" PRIx64 "\n", range.start, range.end);
    usp_image_file_release(file);
    return 0;
}
