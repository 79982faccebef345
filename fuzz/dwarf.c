/* Debug information, through our reader and libdwarf. The input is also its own supplement, package
 * and split unit. */
#include "harness.h"
#include "symbols/dwarf/sections.h"

/* Each section gets an allocation of its own, so that a read past its end is caught. */
usp_status __real_usp_section_content(const usp_image *image, const char *name, usp_arena *arena,
                                      usp_span *content, usp_error *error);
usp_status __wrap_usp_section_content(const usp_image *image, const char *name, usp_arena *arena,
                                      usp_span *content, usp_error *error) {
    usp_status status = __real_usp_section_content(image, name, arena, content, error);
    if (status == USP_OK && content->size)
        content->data =
            memcpy(usp_arena_alloc(arena, content->size, 1), content->data, content->size);
    return status;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
    return mutate_in_place(bytes, size, capacity, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    usp_span input = {bytes, size};
    usp_module *module = open_image(input);
    if (module)
        list_names(module, provide_span, &input);
    usp_module_release(module);
    return 0;
}
