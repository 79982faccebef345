/* The small parsers, of which the first byte chooses one. */
#include "harness.h"
#include "symbols/finder/cabinet.h"
#include "targets/linux/proc.h"

#include <unspool/jit.h>

static void demangle(usp_span input) {
    char *name = calloc(input.size + 1, 1), text[64];
    REQUIRE(name);
    if (input.size)
        memcpy(name, input.data, input.size);
    size_t length = usp_demangle(name, text, sizeof text);
    REQUIRE(strlen(text) == usp_clamp(length, sizeof text - 1));
    free(name);
}

static void read_mappings(usp_span input) {
    usp_arena arena = {0};
    usp_file_mappings mappings = {0};
    serve_file("/maps", input);
    REQUIRE(usp_proc_mappings(1, &arena, &mappings) == 0);
    for (size_t i = 0; i < mappings.count; i++)
        touch(mappings.items[i].path);
    usp_free(mappings.items);
    usp_arena_free(&arena);
}

static void expand_cabinet(usp_span input) {
    usp_error error;
    succeeded(
        usp_cabinet_expand(serve_file(".pd_", input), serve_file(".pdb", (usp_span){0}), &error),
        &error);
}

/* The modules must be in order and apart, and a walk through them must end. */
static void check_generated(usp_space *space) {
    address_list starts = {0};
    usp_module_info info = {.size = sizeof info};
    uint64_t end = 0;
    for (usp_module *module; (module = usp_space_next_module(space, end));) {
        usp_module_describe(module, &info);
        REQUIRE(info.base >= end && info.base + info.length > info.base && *info.name);
        end = info.base + info.length;
        starts.items[starts.count++ % USP_COUNT(starts.items)] = info.base + 1;
        usp_module_release(module);
    }
    walk_through(space, starts.items, usp_clamp(starts.count, USP_COUNT(starts.items)), 0);
}

enum { NAME, MAPPINGS, CABINET, PERF_MAP, JITDUMP, GDB_LIST, REGISTERED_FRAMES, KINDS };

static usp_status add_generated(usp_space *space, unsigned kind, usp_span input, usp_error *error) {
    if (kind == PERF_MAP)
        return usp_space_add_perf_map(space, serve_file(".map", input), error);
    if (kind == JITDUMP)
        return usp_space_add_jitdump(space, serve_file(".dump", input), error);
    if (kind == GDB_LIST)
        return usp_space_add_gdb_jit(space, MEMORY, error);
    return usp_space_register_frames(space, MEMORY, "registered", error);
}

static void read_generated(unsigned kind, usp_cpu cpu, usp_span input) {
    usp_space *space =
        small_space((usp_space_options){.cpu = cpu, .read = read_span, .memory_context = &input});
    usp_error error;
    bool is_added = succeeded(add_generated(space, kind, input, &error), &error);
    check_generated(space);
    if (is_added && kind == REGISTERED_FRAMES) {
        REQUIRE(usp_space_deregister_frames(space, MEMORY, NULL) == USP_OK);
        REQUIRE(!usp_space_next_module(space, 0));
    }
    usp_space_destroy(space);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    if (!size)
        return 0;
    usp_span input = {bytes + 1, size - 1};
    unsigned kind = bytes[0] % KINDS;
    if (kind == NAME)
        demangle(input);
    else if (kind == MAPPINGS)
        read_mappings(input);
    else if (kind == CABINET)
        expand_cabinet(input);
    else
        read_generated(kind, bytes[0] / KINDS % 3U + 1, input);
    return 0;
}
