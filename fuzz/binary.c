/* ELF, PE and Mach-O, as files and as mapped in memory: their tables, their symbols, what they tell
 * the analyser, and a walk through them. */
#include "harness.h"

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
    return mutate_in_place(bytes, size, capacity, seed);
}

static void walk_rows(usp_space *space, uint32_t flags) {
    usp_module *module = usp_space_module_at(space, MEMORY);
    address_list rows;
    list_rules(module, USP_WALK_NO_ANALYSIS, &rows);
    walk_through(space, rows.items, rows.count, flags);
    usp_module_release(module);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    usp_span input = {bytes, size};
    usp_module *module = open_image(input);
    if (!module)
        return 0;
    usp_module_info info = {.size = sizeof info};
    usp_module_describe(module, &info);
    usp_space *space = small_space((usp_space_options){
        .cpu = info.cpu ? info.cpu : USP_CPU_X86, .read = read_span, .memory_context = &input});
    info = (usp_module_info){.size = sizeof info, .base = MEMORY, .length = 1 << 20};
    usp_error error;
    /* Each way is dear, and most of an input matters to one only. The last byte chooses. */
    unsigned way = bytes[size - 1] % 4U;
    if (way == 0)
        list_names(module, provide_nothing, NULL);
    else if (succeeded(way == 1 ? usp_space_add_module_mapped(space, &info, &error)
                                : usp_space_add_module_bytes(space, &info, bytes, size, &error),
                       &error))
        walk_rows(space, way == 2 ? USP_WALK_NO_ANALYSIS : 0);
    usp_space_destroy(space);
    usp_module_release(module);
    return 0;
}
