/* What a sample needs of a runtime's heap. It can be read only while the thread is still. */
#ifndef USP_TARGETS_PERF_MOMENT_H
#define USP_TARGETS_PERF_MOMENT_H

#include "runtimes/mixed.h"
#include "runtimes/snapshot.h"
#include "targets/perf/machine.h"

typedef struct usp_moment {
    usp_script_stack script;
    usp_native_stack native;
    usp_snapshot memory; /* The other stacks that the walk crosses to. */
} usp_moment;

/* Throughout, false means that there is no memory. */

/* Loads the process's binaries, so that a stop does not wait for that. */
bool usp_get_ready_for_stop(usp_machine *machine, uint32_t pid);

/* `event` has the thread's stack. `*moment` is NULL if the process needs none. To use one, make it
 * the machine's while the sample is walked and delivered. Calls no callback of the embedder's. */
bool usp_take_moment(usp_machine *machine, const usp_event *event, const usp_registers *registers,
                     uint64_t thread_pointer, usp_moment **moment);
void usp_free_moment(usp_moment *moment);

/* The rest is for the machine's own files. */

/* Sets up a walk with the machine's moment, if it has one. */
bool usp_walk_with_moment(usp_process *process, const usp_registers *registers,
                          usp_walk_options *options);

/* Goes on by the kernel's frame-pointer chain, where a walk has ended at a runtime's switch to a
 * stack that is not in the copy. */
bool usp_cross_by_chain(usp_process *process, const usp_event *event,
                        const usp_registers *registers, const usp_walk_options *options,
                        usp_stop_reason *reason);

/* Whether the sample runs frames of an interpreter that can be read. */
bool usp_is_interpreting(const usp_process *process, const usp_sample *sample);

/* Whether the sample that was walked last lacks something that only a stop can give. */
bool usp_needs_moment(usp_process *process, const usp_sample *sample);

/* False if the sample that was walked last, at a stop, met the interpreter without frames, or
 * changing them. */
bool usp_has_moment(usp_machine *machine, const usp_sample *sample);

/* Gives the sample its interpreter's frames, or one that says why it has none. They are valid until
 * the next call. */
bool usp_mix_sample(usp_machine *machine, usp_sample *sample);

void usp_free_mixer(usp_machine *machine);

#endif
