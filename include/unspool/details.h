/* What a dump says besides stacks and modules: about the crash, the machine and the program.
 *
 * As in target.h, strings live as long as the target and are empty when not known. They are the
 * dump's own, and must be escaped like any other untrusted text. Unknown numbers are 0. */
#ifndef UNSPOOL_DETAILS_H
#define UNSPOOL_DETAILS_H

#include <unspool/symbols.h>
#include <unspool/target.h>

enum { USP_DETAILS_HAS_CODE = 1, USP_DETAILS_HAS_SUBCODE = 2 };

typedef struct usp_target_details {
    uint32_t size;
    uint32_t flags;
    const char *os_version; /* Such as "10.0.19045" or "12.4 21F79". */
    const char *cpu_info;   /* Such as "GenuineIntel family 6 model 70 stepping 1". */
    const char *gpu;        /* "version|vendor|renderer", from a microdump. */
    const char *command;    /* The command line, or as much of it as the dump keeps. */
    uint64_t cpu_microcode;
    uint64_t time;       /* When the dump was written, in seconds since 1970. */
    uint64_t start_time; /* When the process began. */
    uint32_t cpu_count;
    int32_t main_module;    /* An index, or -1. */
    uint32_t mapping_count; /* Linux fails mmap once there are too many. */
    /* An NTSTATUS, a signal or a Mach exception. */
    uint32_t code;
    /* The kind of access or of fast fail, an si_code, or a Mach exception's first code. */
    int64_t subcode;
    const char *subcode_name; /* Such as "SI_TKILL". */
    const char *assertion;    /* The expression that failed, or else what kind of check did. */
    const char *assertion_function;
    const char *assertion_file;
    uint32_t assertion_line;
    uint32_t parameter_count;
    uint64_t parameters[15]; /* As the exception record has them. */
} usp_target_details;

/* Fills `details` up to its `size`. */
USP_API void usp_target_get_details(const usp_target *target, usp_target_details *details);

/* Such as "10.0.17134.1". NULL for an index past the modules. */
USP_API const char *usp_target_module_version(const usp_target *target, uint32_t index);

/* A named text that the program, its crash handler or the system left in the dump. */
typedef struct usp_annotation {
    uint32_t size;
    int32_t module; /* The index of the module that it belongs to, or -1. */
    /* "annotations" for the program's own, as Crashpad keeps them; "crash_info" for the system's
     * messages; "report" for the crash handler's; "lsb_release"; or "limits". */
    const char *group;
    const char *key;
    const char *value;
} usp_annotation;

/* An object that a Windows process had open. */
typedef struct usp_handle_info {
    uint32_t size;
    uint32_t reserved;
    uint64_t handle;
    const char *type;
    const char *name;
} usp_handle_info;

/* These fill their struct up to its `size`, and give USP_ERROR_NOT_FOUND after the last index.
 * Annotations are in order of module, and those of one group are together. */
USP_API usp_status usp_target_annotation(const usp_target *target, uint32_t index,
                                         usp_annotation *annotation);
USP_API usp_status usp_target_handle(const usp_target *target, uint32_t index,
                                     usp_handle_info *info);

/* A frame of a stack that another tool has walked. */
typedef struct usp_listed_frame {
    uint64_t pc;
    usp_module *module; /* The target's; may be NULL. */
    uint32_t flags;     /* USP_FRAME_AFTER_CALL. */
    uint32_t reserved;
    /* What that tool called it; `function` may be NULL. Prefer what usp_symbolize says. */
    usp_symbol symbol;
} usp_listed_frame;

enum {
    USP_THREAD_HAS_FLAGS_REGISTER = 1,
    USP_THREAD_HAS_LAST_ERROR = 2,
    /* Breakpad notes which thread wrote the dump, and for which. */
    USP_THREAD_WROTE_DUMP = 4,
    USP_THREAD_REQUESTED_DUMP = 8,
    USP_THREAD_IS_GOROUTINE = 16 /* See USP_TARGET_GOROUTINES. Its id is the goroutine's. */
};

typedef struct usp_thread_details {
    uint32_t size;
    uint32_t flags;
    uint64_t flags_register; /* eflags, rflags or cpsr, in the innermost frame. */
    uint32_t last_error;     /* What GetLastError would have returned. */
    /* Apple's reports hold no memory to walk, but a list of frames, innermost first. `stop` is
     * USP_STOP_NONE for every other kind of dump. */
    usp_stop_reason stop;
    const usp_listed_frame *frames;
    size_t frame_count;
} usp_thread_details;

USP_API usp_status usp_target_thread_details(const usp_target *target, uint32_t index,
                                             usp_thread_details *details);

#endif
