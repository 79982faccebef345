/* Adding generated code to a space from what JITs already publish for other tools.
 *
 * Each function becomes a runtime module, as by usp_space_add_runtime_code, with its name and with
 * its .eh_frame if it has one; otherwise it is taken to keep frame pointers. It replaces the
 * generated code that it overlaps, and is left out if it overlaps a binary. Other threads may be
 * walking. To follow a JIT, call again. */
#ifndef UNSPOOL_JIT_H
#define UNSPOOL_JIT_H

#include <unspool/space.h>

/* A perf map, such as /tmp/perf-PID.map: "START SIZE name" on each line, in hex. A last line
 * without its newline is taken to be half written, and left out. */
USP_API usp_status usp_space_add_perf_map(usp_space *space, const char *path, usp_error *error);

/* A jitdump file, such as jit-PID.dump, as of its end. It may still be growing. */
USP_API usp_status usp_space_add_jitdump(usp_space *space, const char *path, usp_error *error);

/* The objects that are registered now through GDB's JIT interface. `descriptor` is the address of
 * __jit_debug_descriptor in the target, or 0 to seek it in the symbols of every module. */
USP_API usp_status usp_space_add_gdb_jit(usp_space *space, uint64_t descriptor, usp_error *error);

/* If the module is a JIT that names its code only on request: a static sentence on how to ask it.
 * Otherwise NULL. */
USP_API const char *usp_module_jit_advice(const usp_module *module);

/* The counterparts of __register_frame and __deregister_frame: `address` is that of .eh_frame
 * records in target memory, which end with a zero length. `name` may be NULL. */
USP_API usp_status usp_space_register_frames(usp_space *space, uint64_t address, const char *name,
                                             usp_error *error);
USP_API usp_status usp_space_deregister_frames(usp_space *space, uint64_t address,
                                               usp_error *error);

#endif
