/* The readers of what JITs publish. Each reports functions in the order in which they were made. */
#ifndef USP_TARGETS_JIT_JIT_H
#define USP_TARGETS_JIT_JIT_H

#include "base/intern.h"
#include "base/stream.h"
#include "formats/dwarf/cfi.h"
#include "space/image_file.h"

#include <unspool/space.h>

typedef struct usp_jit_code {
    usp_range range;
    uint64_t time; /* When it was made, on the monotonic clock; 0 if that is not known. */
    const char *name;
    usp_span eh_frame; /* Empty if it has none. */
    uint64_t eh_frame_address;
    uint64_t text_base;
} usp_jit_code;

/* `visit` keeps nothing of `code`, and returns false if there is no memory. */
typedef struct usp_jit_visitor {
    bool (*visit)(void *context, const usp_jit_code *code);
    void *context;
} usp_jit_visitor;

/* Both read on from `*mark`, which starts as zero, and leave it after the last whole record. */
usp_status usp_read_perf_map(const char *path, usp_landmark *mark, usp_jit_visitor visitor,
                             usp_error *error);
usp_status usp_read_jitdump(const char *path, usp_landmark *mark, usp_jit_visitor visitor,
                            usp_error *error);

/* A JIT maps its jitdump, so that profilers learn of it. */
bool usp_is_jitdump(const char *path);

/* The offset of __jit_debug_descriptor from the image's base, or 0. */
uint64_t usp_find_gdb_jit(const usp_image *image);

/* Skips the objects in `seen`, and adds the others to it. */
usp_status usp_read_gdb_jit(const usp_arch *arch, const usp_memory *memory, uint64_t descriptor,
                            usp_interner *seen, usp_jit_visitor visitor, usp_error *error);

/* If the module is Android's runtime, adds the Java methods that it has compiled. False if there is
 * no memory. */
bool usp_space_add_art_code(usp_space *space, usp_module *module);

/* Reports the code of each FDE, without a name, and with a table of that FDE alone. */
bool usp_each_described_function(const usp_cfi_section *section, usp_jit_visitor visitor);

/* Adds the code as jit.h describes. False if there is no memory. */
bool usp_space_place_code(usp_space *space, const usp_jit_code *code);

/* The name of a range that stands for all the code in a mapping. What is placed in such a range
 * replaces only its own part. */
#define USP_JIT_REGION "[jit]"

#endif
