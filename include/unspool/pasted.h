/* Addresses in text, as people paste it from logs, debuggers and crash reporters. */
#ifndef UNSPOOL_PASTED_H
#define UNSPOOL_PASTED_H

#include <unspool/module.h>

enum {
    USP_PASTED_ADDRESS = 1, /* `address` is given: one in the process, or in the file. */
    USP_PASTED_OFFSET = 2,  /* `offset` is given: from `symbol` if there is one, else the module. */
    /* `offset` counts as the file's own addresses do. For most files that is from their base. */
    USP_PASTED_LINKED = 4,
    /* The form lists return addresses as they are, so the call before this one is meant. */
    USP_PASTED_AFTER_CALL = 8,
    USP_PASTED_ALONE = 16 /* The line holds nothing else. */
};

/* Strings are empty if the line has no such part. */
typedef struct usp_pasted_frame {
    uint32_t size;
    uint32_t flags; /* 0 if the line has no frame. */
    uint64_t address;
    uint64_t offset;
    char module[1024]; /* A name or a path, or [NAME/]ID. */
    char symbol[1024];
    char id[136]; /* A build id. */
    /* The kernel tells only which mapping `address` is in. Otherwise these are 0. */
    uint64_t mapping_start;
    uint64_t mapping_length;
} usp_pasted_frame;

/* Recognises a bare address, `module+0x1a2b`, and the frames that glibc's backtrace_symbols, the
 * sanitizers, gdb, systemd, Linux, Android, WinDbg, Apple and unspool print, after any prefix and
 * in any colour. Fills `frame` up to its `size`. Thread-safe. */
USP_API void usp_parse_pasted(const char *line, usp_pasted_frame *frame);

/* Gives the offset from the module's base at which a mapping of `length` bytes of its code begins.
 * USP_ERROR_NOT_FOUND unless exactly one segment has that length. Thread-safe; may open files. */
USP_API usp_status usp_module_find_mapping(usp_module *module, uint64_t length, uint64_t *offset);

/* USP_OK if a call ends at `offset` from the module's base, and USP_ERROR_MISMATCH if none does.
 * USP_ERROR_NOT_FOUND if the code is not at hand, or is a signal trampoline, which needs no call.
 * Thread-safe; may open files. */
USP_API usp_status usp_module_check_return(usp_module *module, uint64_t offset);

/* Receives a line in UTF-8, without its end. Any status but USP_OK ends the reading. */
typedef usp_status (*usp_line_fn)(void *context, const char *line, usp_error *error);

/* Reads text in UTF-8, or in UTF-16 after a byte-order mark. "-" is standard input. Each line is
 * visited before the next is read, so its writer may wait for an answer. A line is at most 1 MiB.
 * A run of zero bytes becomes a blank. */
USP_API usp_status usp_read_pasted(const char *path, usp_line_fn visit, void *context,
                                   usp_error *error);

#endif
