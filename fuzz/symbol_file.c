/* Breakpad files and PDBs: their rules, their names, and a walk by their postfix programs. */
#include "harness.h"

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
    bool is_text = usp_span_has_prefix((usp_span){bytes, size}, USP_LITERAL("MODULE"));
    return is_text ? LLVMFuzzerMutate(bytes, size, capacity)
                   : mutate_in_place(bytes, size, capacity, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    usp_span input = {bytes, size};
    usp_module *module = open_image(input);
    if (!module)
        return 0;
    address_list rows;
    list_rules(module, 0, &rows);
    list_names(module, provide_nothing, NULL);

    usp_module_info info = {.size = sizeof info};
    usp_module_describe(module, &info);
    if (info.cpu && rows.count) {
        usp_space *space = small_space((usp_space_options){
            .cpu = info.cpu, .provider = provide_span, .provider_context = &input});
        REQUIRE(usp_space_add_module(space, &info, NULL) == USP_OK);
        walk_through(space, rows.items, rows.count, 0);
        usp_space_destroy(space);
    }
    usp_module_release(module);
    return 0;
}
