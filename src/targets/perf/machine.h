/* The processes of a Linux machine as events change them, so that each sample is walked with the
 * modules of its moment. Events come from a perf.data, from the kernel, or from /proc. */
#ifndef USP_TARGETS_PERF_MACHINE_H
#define USP_TARGETS_PERF_MACHINE_H

#include "space/module.h"
#include "targets/jit/log.h"
#include "targets/perf/event.h"
#include "targets/perf/kernel.h"
#include "targets/perf/mappings.h"

#include <unspool/sampler.h>

/* A file that processes map, found and read once for all of them. */
typedef struct usp_binary {
    usp_module *module;   /* Stands for it in samples. */
    usp_image_file *file; /* The module's; NULL if it was not found. */
    bool is_generated;    /* It is no binary at all, but a JIT's memory. */
    bool was_searched;
    uint64_t gdb_descriptor; /* As usp_find_gdb_jit gives it, once searched. */
} usp_binary;

typedef struct usp_process {
    struct usp_machine *machine;
    uint32_t pid;
    uint32_t thread_count;
    usp_code_mappings mappings;
    USP_VECTOR(usp_range) changes; /* Where some may not be placed in `space`. */
    uint64_t code_end;             /* Of the highest mapping that has been placed. */
    bool is_in_exec;               /* The new program has not been seen to run. */
    usp_space *space;
    usp_trail *trail;
    usp_module *generated; /* Stands for its generated code in samples; NULL if it has none. */
    struct usp_runtimes *runtimes; /* NULL only without a space. */
    int32_t whole_stacks; /* Falls far with each that ends at a switch, and rises with others. */
    usp_jit_log jit_log;
    uint64_t jit_log_round;
    usp_interner unnamed; /* Addresses of generated code that samples gave without a name. */
} usp_process;

#define USP_OVERWRITTEN UINT64_MAX

/* What can be asked of processes that still run. */
typedef struct usp_live_access {
    size_t (*read)(uint32_t pid, uint64_t address, void *buffer, size_t size);
    /* As usp_proc_mapped_path. */
    const char *(*reach)(uint32_t pid, const usp_code_mapping *mapping, usp_arena *arena);
    /* Differs whenever the mapping's file is written; USP_OVERWRITTEN if it has been since. */
    uint64_t (*version)(uint32_t pid, const usp_code_mapping *mapping);
    /* Where the process writes its perf map, which differs in a container. */
    const char *(*perf_map)(uint32_t pid, usp_arena *arena);
} usp_live_access;

/* Where a program was, apart from the kernel's frames. */
typedef struct usp_sampled_place {
    uint64_t pc, sp;
    uint64_t stack_hash; /* Of its innermost frames. Only with a `holder`. */
} usp_sampled_place;

/* What keeps samples back, to deliver them later with usp_machine_hand_over. */
typedef struct usp_sample_holder {
    usp_status (*hold)(void *context, const usp_sample *sample, bool *is_held, usp_error *error);
    /* Whether a stop is going to give its whole stack. */
    bool (*replaces)(void *context, const usp_sample *sample);
    /* The thread ends; or if that is 0, the process's program. */
    usp_status (*release)(void *context, uint32_t pid, uint32_t thread, usp_error *error);
    void *context;
} usp_sample_holder;

typedef struct usp_machine {
    /* Set by its source. */
    usp_cpu cpu;
    usp_provider provider;
    const usp_live_access *live; /* NULL for a file. */
    bool is_monotonic;           /* Times compare with a jitdump's. */
    usp_sampler_options sink;    /* Only its callbacks and `context` count. */
    /* Optional. Called with the sink's context before the kernel's names are first needed. */
    void (*on_kernel_needed)(void *context);
    struct usp_deep_stacks *deep_stacks; /* Optional, and needs `live`. */
    uint64_t round;                      /* Counted up whenever JITs may have published more. */

    uint64_t samples, lost;
    size_t mapping_count;     /* Of all processes. A fork multiplies them. */
    uint64_t handled, events; /* Mappings copied or placed anew, and the events that led to it. */
    usp_kernel kernel;
    usp_module *kernel_module;
    usp_interner texts, build_ids, binaries;
    usp_interner processes, threads; /* Those that have exited are swept out. */
    size_t next_sweep;               /* At this many of both. */
    USP_VECTOR(uint64_t) pcs;
    size_t copied_frames; /* How many of those came from the stack copy. */
    USP_VECTOR(uint8_t) frame_flags;
    USP_VECTOR(usp_sample_frame) frames;

    /* For runtimes: see moment.h. */
    bool reads_runtimes;
    const usp_sample_holder *holder; /* Optional. */
    usp_sampled_place place;         /* Of the last walk. */
    struct usp_moment *moment;
    struct usp_mixer *mixer;
} usp_machine;

void usp_machine_init(usp_machine *machine);

/* Ends every process, which gives generated code its last names, and frees the machine. Returns
 * `status`, or the failure of that if it is USP_OK. */
usp_status usp_machine_finish(usp_machine *machine, usp_status status, usp_error *error);

/* Notes the id that the file at `path` had. False if there is no memory. */
bool usp_machine_expect_id(usp_machine *machine, const char *path, usp_span build_id);

/* Follows an event. A sample is walked and delivered. */
usp_status usp_machine_apply(usp_machine *machine, const usp_event *event, usp_error *error);

/* Ends a process, for a source that does not follow each thread's exit. */
usp_status usp_machine_forget(usp_machine *machine, uint32_t pid, usp_error *error);

/* The two halves of applying a sample, whose `registers` are NULL if no program was running. The
 * sample is valid until the next call. False if there is no memory. */
bool usp_machine_walk(usp_machine *machine, const usp_event *event, const usp_registers *registers,
                      usp_sample *sample);

/* As usp_machine_deliver, past the holder. */
usp_status usp_machine_hand_over(usp_machine *machine, const usp_sample *sample, usp_error *error);

/* As usp_recover_frame_pointer, for a sample that has just been walked. */
bool usp_machine_recover_frame_pointer(usp_machine *machine, const usp_event *event,
                                       usp_registers *registers);

usp_status usp_machine_deliver(usp_machine *machine, const usp_sample *sample, usp_error *error);

/* `id` is from 1 to the count of `processes`. NULL if memory ran short for this one. */
static inline usp_process *usp_machine_process_at(const usp_machine *machine, uint32_t id) {
    return *(usp_process **)usp_interned_value(&machine->processes, id);
}

/* The rest is for the machine's own files. NULL or false means that there is no memory. */

/* Both begin to follow one that is new. */
usp_process *usp_machine_process(usp_machine *machine, uint32_t pid);
const char *usp_machine_thread_name(usp_machine *machine, uint32_t pid, uint32_t tid);

usp_binary *usp_machine_binary(usp_machine *machine, uint32_t pid, const usp_code_mapping *mapping);

bool usp_process_map(usp_process *process, const usp_code_mapping *mapping);

/* Gives a process without mappings those of its parent. */
bool usp_process_inherit(usp_process *process, const usp_process *parent);

/* NULL if no code is mapped there. */
const usp_code_mapping *usp_process_mapping_at(const usp_process *process, uint64_t address);

/* Brings the process's space and JIT log up to `time`. */
bool usp_process_prepare(usp_process *process, usp_cpu cpu, uint64_t time);

/* Forgets the program, as exec and exit do. */
void usp_process_clear(usp_process *process);

#endif
