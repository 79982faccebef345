/* What a source of stacks fills in. A source calls usp_target_start once it knows the CPU, then
 * adds memory, modules and threads in any order. */
#ifndef USP_TARGETS_TARGET_H
#define USP_TARGETS_TARGET_H

#include "base/alloc.h"
#include "base/contents.h"
#include "base/dict.h"
#include "base/out_of_memory.h"
#include "space/module.h"
#include "targets/regions.h"

#include <unspool/details.h>
#include <unspool/interpreted.h>

typedef struct usp_thread {
    uint64_t id;
    const char *name;    /* May be NULL. */
    const char *problem; /* Why there are no registers, or NULL. */
    usp_registers registers;
    /* Optional. Without it, or if the sp lies elsewhere, the region that holds the sp serves. */
    usp_span stack; /* In a dump, it is loaded when the thread is first asked about. */
    uint64_t stack_address;
    bool stack_is_cut; /* The copy ends before the stack's base. */
    usp_thread_details details;
    usp_interpreted_stack interpreted; /* In the target's arena. */
} usp_thread;

typedef struct usp_kept_annotation {
    uint64_t order; /* By module, and then as they came. */
    usp_annotation annotation;
} usp_kept_annotation;

struct usp_target {
    usp_target_info info; /* The counts are filled in by usp_target_finish. */
    usp_target_options options;
    usp_space *space;
    usp_regions regions;   /* The memory that the target holds, and how the rest is mapped. */
    usp_read_fn read_live; /* Optional: reads what `regions` does not hold. */
    void (*close_live)(void *context);
    void *live_context;
    USP_VECTOR(usp_thread) threads;
    USP_VECTOR(usp_module *) modules;
    USP_VECTOR(usp_module_info) unloaded_modules;
    USP_VECTOR(const char *) warnings;
    usp_target_details details; /* Its strings may be NULL. */
    usp_dict versions;          /* By the module's index. */
    USP_VECTOR(usp_kept_annotation) annotations;
    size_t annotation_bytes;
    USP_VECTOR(usp_handle_info) handles;
    _Atomic int64_t image_allowance; /* As in usp_memory. */
    usp_oom_mark mark;               /* From before the building. */
    const char *excess;              /* The limit that the source has run into, or NULL. */

    struct usp_file_mapping *core_mappings; /* A core's, in which runtimes are sought. */
    struct usp_runtimes *runtimes;          /* NULL unless they have been sought. */

    usp_arena arena; /* For strings and copies that live as long as the target. */
    usp_file file;
    usp_contents contents; /* Instead of the file, for one that is packed or piped. */
};

/* usp_target_close frees it at any stage. */
usp_status usp_target_create(const usp_target_options *options, usp_target **target,
                             usp_error *error);

/* Creates the space. `authentication_mask` is as in usp_space_options. */
usp_status usp_target_start(usp_target *target, usp_cpu cpu, usp_os os,
                            uint64_t authentication_mask, usp_error *error);

/* False if there is no memory, or past the limit, which usp_target_finish then reports. */
bool usp_target_add_thread(usp_target *target, const usp_thread *thread);

/* Adds a module to be loaded on first need. One that overlaps another is listed, with a warning,
 * but not walked. Returns it, still the target's, or NULL as above. */
usp_module *usp_target_add_module(usp_target *target, const usp_module_info *info);

/* Notes something that is missing or damaged. */
void usp_target_warn(usp_target *target, const char *format, ...) USP_PRINTF(2, 3);

/* These two copy their texts, and go on without what they cannot allocate. */

/* For the module that was added last. `version` may be NULL. */
void usp_target_set_version(usp_target *target, const char *version);

/* `group` is static. A source adds a module's annotations of one group together. */
void usp_target_annotate(usp_target *target, int32_t module, const char *group, usp_span key,
                         usp_span value);

/* Sets the flags register from a context, as a minidump has it. */
void usp_thread_read_flags(usp_thread *thread, usp_span context);

/* Ends the building. With USP_OK, hands the target to `*result`; otherwise closes it, and
 * puts `name` in the message. A target that was built while memory ran short fails too. */
usp_status usp_target_finish(usp_target *target, usp_status status, const char *name,
                             usp_target **result, usp_error *error);

/* Sets the crash reason from a Linux signal and its si_code. `address` counts only for faults. */
void usp_target_set_signal(usp_target *target, uint32_t signal, int32_t code, uint64_t address);

/* The same where the si_code is not known. */
void usp_target_set_bare_signal(usp_target *target, uint32_t signal, uint64_t address);

/* The sources of dumps. Their messages do not name the file. */
bool usp_is_elf_core(usp_span dump);
usp_status usp_target_read_core(usp_target *target, usp_span dump, usp_error *error);
usp_status usp_target_read_microdump(usp_target *target, char *text, usp_error *error);

#endif
