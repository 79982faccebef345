/* Binaries and symbol files of every format: their tables, their analysis, and a walk through them.
 */
#include "harness.h"

enum { BASE = 0x400000, STACK = 0x100000, MOST_ROWS = 300 };

typedef struct {
    uint64_t stack[MOST_ROWS];
    size_t rows;
} listing;

static int32_t take_row(void *context, const usp_rule_row *row) {
    listing *list = context;
    REQUIRE(row->start < row->end && (*row->rule != 0) != (*row->problem != 0));
    list->stack[list->rows] = list->rows % 5 ? row->end : STACK + 8 * (list->rows + 5);
    return ++list->rows == MOST_ROWS;
}

static void walk_rows(usp_space *space, const listing *list) {
    for (size_t i = 1; i < list->rows; i += 40) {
        usp_registers registers;
        usp_registers_init(&registers, usp_space_cpu(space));
        usp_registers_set_frame(&registers, list->stack[i], STACK, STACK + 40);
        usp_walk_options options = {sizeof options, USP_WALK_MAY_BLOCK, list->stack, STACK,
                                    8 * list->rows};
        walk_every_way(space, &registers, options);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    for (usp_cpu cpu = USP_CPU_X86; cpu <= USP_CPU_ARM64; cpu++) {
        usp_space *space;
        usp_space_options options = {sizeof options, cpu, .cache_bytes = 1,
                                     .provider = provide_nothing};
        REQUIRE(usp_space_create(&options, &space, NULL) == USP_OK);
        usp_module_info info = {.size = sizeof info, .base = BASE, .length = 1 << 20};
        if (usp_space_add_module_bytes(space, &info, bytes, size, NULL) == USP_OK) {
            listing list = {0};
            usp_module *module = usp_space_module_at(space, BASE);
            usp_module_each_rule(module, 0, UINT64_MAX, 0, take_row, &list, NULL);
            usp_module_check(module, NULL, NULL, NULL, NULL);
            usp_module_release(module);
            walk_rows(space, &list);
        }
        usp_space_destroy(space);
    }
    return 0;
}
