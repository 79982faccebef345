/* A minidump as a target. */
#ifndef USP_TARGETS_MINIDUMP_SOURCE_H
#define USP_TARGETS_MINIDUMP_SOURCE_H

#include "formats/minidump/minidump.h"
#include "targets/target.h"

/* Its messages do not name the file. */
usp_status usp_target_read_minidump(usp_target *target, usp_span file, usp_error *error);

/* The parts of the above. Each returns false if out of memory, and warns of what is damaged. */

/* Fills and seals the target's regions. */
bool usp_minidump_add_memory(usp_target *target, const usp_minidump *dump,
                             const usp_minidump_list *threads);

/* Modules, unloaded modules and the function tables of generated code. */
bool usp_minidump_add_modules(usp_target *target, const usp_minidump *dump);

/* Where the highest module ends, or 0. */
uint64_t usp_minidump_modules_end(const usp_minidump *dump);

/* Sets the crash's reason and address from a MINIDUMP_EXCEPTION. */
enum { USP_EXCEPTION_RECORD_SIZE = 152 };
bool usp_minidump_describe_crash(usp_target *target,
                                 const uint8_t record[USP_EXCEPTION_RECORD_SIZE]);

/* These come after the modules, and go on without what they cannot allocate. */

/* The system, the CPU, times, the assertion and handles. */
void usp_minidump_add_details(usp_target *target, const usp_minidump *dump);
void usp_minidump_add_annotations(usp_target *target, const usp_minidump *dump);

/* A stream that is a file of /proc or /etc, to be freed; or NULL. Zeros become ends of lines. */
char *usp_minidump_text(const usp_minidump *dump, usp_stream_kind kind);

/* `what` is a plural noun. */
void usp_minidump_warn_if_cut(usp_target *target, const usp_minidump_list *list, const char *what);

/* Offsets in a MINIDUMP_THREAD. */
enum {
    USP_THREAD_TEB = 16,
    USP_THREAD_STACK_ADDRESS = 24,
    USP_THREAD_STACK = 32,
    USP_THREAD_CONTEXT = 40
};

#endif
