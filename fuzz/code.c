/* The analyser. The input is a byte for the CPU and the system, and then machine code. */
#include "harness.h"
#include "space/add_module.h"

/* Functions that the analyser knows by name, as if a symbol table had them at the code's end. */
static void each_function(const usp_image *image,
                          void (*visit)(void *context, uint64_t address, const char *name),
                          void *context) {
    static const char *const names[] = {"abort", "__chkstk", "_alloca_probe", "f.cold", "_f@8"};
    visit(context, image->base, "main");
    for (size_t i = 0; i < USP_COUNT(names) && 32 * (i + 1) < image->size; i++)
        visit(context, image->base + usp_align_up(image->size - 12 * (i + 1), 4), names[i]);
}

static const char *import_at(const usp_image *image, uint64_t slot) {
    static const char *const names[] = {"exit", "Sleep", "__chkstk", NULL};
    return slot - image->base < image->size ? NULL : names[slot / 8 % USP_COUNT(names)];
}

static int32_t take_finding(void *context, const usp_finding *finding) {
    (void)context;
    REQUIRE(finding->start < finding->end);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    enum { LONGEST = 193 }; /* A few functions. Time grows faster than size, and reach does not. */
    if (size < 2)
        return 0;
    size = usp_clamp(size, LONGEST);
    usp_cpu cpu = bytes[0] % 5U + 1;
    unsigned choices = bytes[0] / 5U;
    usp_segment text = {MEMORY, size - 1, {bytes + 1, size - 1}, true};
    usp_image_file *file = usp_image_file_create(false);
    file->image = (usp_image){.format = choices & 1 ? USP_FORMAT_PE : USP_FORMAT_ELF,
                              .arch = usp_arch_for(cpu),
                              .code_id = "01", /* It has no headers to take a fingerprint of. */
                              .base = MEMORY,
                              .size = text.size,
                              .entry = choices & 2 ? MEMORY : 0,
                              .segments = &text,
                              .segment_count = 1,
                              .each_function = choices & 4 ? each_function : NULL,
                              .import_at = import_at};
    usp_module *module = usp_module_create(&(usp_module_info){.base = MEMORY}, file, false);
    usp_image_file_release(file);
    usp_space *space = small_space(
        (usp_space_options){.cpu = cpu, .os = choices & 1 ? USP_OS_WINDOWS : USP_OS_LINUX});
    REQUIRE(usp_space_adopt(space, usp_module_retain(module), NULL) == USP_OK);

    usp_error error;
    if (choices & 8)
        succeeded(usp_space_prepare_module(space, MEMORY, &error), &error);
    if (choices & 16)
        succeeded(usp_module_check(module, take_finding, NULL, NULL, &error), &error);
    address_list rows;
    list_rules(module, 0, &rows);
    walk_through(space, rows.items, rows.count, 0);
    usp_space_destroy(space);
    usp_module_release(module);
    return 0;
}
