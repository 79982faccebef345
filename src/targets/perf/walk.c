/* From a sample's registers and stack copy to its frames. */
#include "targets/perf/machine.h"

#include "base/hash.h"
#include "base/out_of_memory.h"
#include "targets/lost_frame_pointer.h"
#include "targets/perf/moment.h"
#include "unwind/lookup.h"

static bool add_kernel_frames(usp_machine *machine, const usp_event *event) {
    usp_span chain = usp_perf_chain(event, true);
    if (!chain.size && event->is_kernel)
        chain = (usp_span){(const uint8_t *)&event->address, sizeof event->address};
    if (chain.size && !machine->kernel_module) {
        usp_module_info info = {
            .format = USP_FORMAT_RUNTIME, .length = UINT64_MAX, .name = "[kernel]"};
        machine->kernel_module = usp_module_create(&info, NULL, false);
        if (machine->kernel_module && machine->on_kernel_needed)
            machine->on_kernel_needed(machine->sink.context);
    }
    for (size_t at = 0; at < chain.size; at += sizeof(uint64_t)) {
        uint64_t pc = usp_load64(chain.data + at);
        usp_sample_frame frame = {.offset = pc,
                                  .module = machine->kernel_module,
                                  .flags = USP_FRAME_KERNEL | (at ? USP_FRAME_AFTER_CALL : 0)};
        frame.name = usp_kernel_frame_name(&machine->kernel, &frame);
        if (!frame.module || !usp_vector_push(&machine->frames, frame))
            return false;
    }
    return true;
}

static bool name_generated(usp_process *process, usp_query query, uint64_t time,
                           usp_sample_frame *frame) {
    frame->module = process->generated;
    frame->flags |= USP_FRAME_GENERATED;
    frame->name = usp_jit_log_name(&process->jit_log, usp_query_address(query), time);
    if (frame->name || !frame->module || !process->machine->sink.on_name)
        return true;
    usp_query *unnamed = usp_intern_value(&process->unnamed, &query.pc, sizeof query.pc);
    if (unnamed)
        *unnamed = query;
    return unnamed != NULL;
}

/* A return probe keeps the true return address in the kernel, so whatever follows is a guess. */
static bool add_user_frames(usp_process *process, uint64_t time, usp_stop_reason *reason) {
    usp_machine *machine = process->machine;
    if (!usp_vector_reserve(&machine->frames, machine->pcs.count))
        return false;
    const usp_code_mapping *mapping = NULL;
    for (size_t i = 0; i < machine->pcs.count; i++) {
        uint8_t flags = machine->frame_flags.items[i] & USP_FRAME_AFTER_CALL;
        usp_query query = {machine->pcs.items[i], flags};
        usp_sample_frame *frame = &machine->frames.items[machine->frames.count++];
        *frame = (usp_sample_frame){.offset = query.pc, .flags = flags};
        if (!mapping || !usp_range_holds(mapping->range, query.pc))
            mapping = usp_process_mapping_at(process, query.pc);
        if (mapping && mapping->binary) {
            frame->module = mapping->binary->module;
            frame->offset -= mapping->base;
        } else if (mapping && strcmp(mapping->path, "[uprobes]") == 0) {
            frame->name = mapping->path;
            *reason = USP_STOP_NO_MODULE;
            break;
        } else if (mapping && !name_generated(process, query, time, frame)) {
            return false;
        }
    }
    return true;
}

static bool reserve_pcs(usp_machine *machine, size_t extra) {
    machine->frame_flags.count = machine->pcs.count;
    return usp_vector_reserve(&machine->pcs, extra) &&
           usp_vector_reserve(&machine->frame_flags, extra);
}

/* How many frame records the kernel passed inside the copy. */
static size_t count_records(const usp_arch *arch, const usp_registers *registers, usp_span stack) {
    uint64_t sp = registers->value[arch->sp], fp = registers->value[arch->fp];
    size_t count = 0;
    for (uint64_t lowest = sp;
         fp >= lowest && usp_span_holds(stack, fp - sp, 2 * (uint64_t)arch->word_size); count++) {
        lowest = fp + 1;
        fp = usp_load_word(stack.data + (fp - sp), arch->word_size);
    }
    return count;
}

/* A function without a frame record either leaves the frame pointer alone, or has a use for it. */
typedef enum { KEEPS_RECORD, LEAVES_CHAIN, BREAKS_CHAIN, IS_OUTERMOST } chain_link;

/* Code without a rule is a JIT's, which keeps the chain if the kernel could follow it. */
static chain_link link_at(usp_space *space, usp_query query) {
    usp_found_rule found = {.pin = {0}};
    usp_look_up_rule(space, query, USP_WALK_MAY_BLOCK, &found);
    usp_unpin(&found.pin);
    const usp_rule *rule = &found.answer.rule;
    if (!found.has_rule)
        return KEEPS_RECORD;
    if (rule->flags & USP_RULE_OUTERMOST)
        return IS_OUTERMOST;
    bool keeps = usp_has_link(space->arch) ? usp_rule_find(rule, space->arch->fp) != NULL
                                           : rule->cfa.base != space->arch->sp;
    return keeps                                  ? KEEPS_RECORD
           : usp_rule_find(rule, space->arch->fp) ? BREAKS_CHAIN
                                                  : LEAVES_CHAIN;
}

/* The kernel followed frame pointers past the end of the copy. Its chain is joined by position,
 * since recursion repeats addresses, and only if it agrees with the last frame that was walked. */
static bool join_chain(usp_process *process, const usp_event *event, const usp_registers *registers,
                       usp_stop_reason *reason) {
    usp_machine *machine = process->machine;
    const usp_space *space = process->space;
    usp_span chain = usp_perf_chain(event, false);
    size_t next = count_records(space->arch, registers, event->stack), count = chain.size / 8;
    if (next >= count || (!next && event->stack.size) ||
        (usp_load64(chain.data + 8 * next) & space->address_mask) !=
            machine->pcs.items[machine->pcs.count - 1])
        return true;
    if (!reserve_pcs(machine, count))
        return false;
    /* Past a function without a frame record, the chain skips its caller. */
    chain_link link =
        link_at(process->space, (usp_query){machine->pcs.items[machine->pcs.count - 1], true});
    while (++next < count && link == KEEPS_RECORD) {
        uint64_t pc = usp_load64(chain.data + 8 * next) & space->address_mask;
        if (!usp_process_mapping_at(process, pc))
            break;
        machine->frame_flags.items[machine->pcs.count] = USP_FRAME_AFTER_CALL;
        machine->pcs.items[machine->pcs.count++] = pc;
        link = link_at(process->space, (usp_query){pc, true});
        if (link == IS_OUTERMOST)
            *reason = USP_STOP_COMPLETE;
    }
    return true;
}

static void note_place(usp_machine *machine, const usp_event *event,
                       const usp_registers *registers) {
    enum { INNERMOST = 1024 };
    const usp_arch *arch = usp_arch_for(registers->cpu);
    machine->place = (usp_sampled_place){registers->value[arch->pc], registers->value[arch->sp], 0};
    for (size_t at = 0; machine->holder && at + 8 <= usp_min(event->stack.size, INNERMOST); at += 8)
        machine->place.stack_hash =
            usp_hash_step(machine->place.stack_hash, usp_load64(event->stack.data + at));
}

static bool walk_program(usp_process *process, const usp_event *event,
                         const usp_registers *registers, usp_stop_reason *reason) {
    enum { FRAMES_WITHOUT_STACK = 64 };
    usp_machine *machine = process->machine;
    const usp_arch *arch = usp_arch_for(registers->cpu);
    uint64_t time = machine->is_monotonic ? event->time : UINT64_MAX;
    size_t capacity = event->stack.size / arch->word_size + FRAMES_WITHOUT_STACK +
                      (machine->moment ? machine->moment->native.frames.count : 0);
    machine->pcs.count = 0;
    if (!usp_process_prepare(process, registers->cpu, time) || !reserve_pcs(machine, capacity))
        return false;
    /* A profile has no way to show doubt, so it holds no scanned frames. */
    usp_walk_options options = {.size = sizeof options,
                                .flags = USP_WALK_MAY_BLOCK | USP_WALK_NO_SCAN,
                                .stack = event->stack.size ? (const void *)event->stack.data : "",
                                .stack_address = registers->value[arch->sp],
                                .stack_size = event->stack.size,
                                .trail = process->trail,
                                .frame_flags = machine->frame_flags.items};
    usp_stop stop;
    note_place(machine, event, registers);
    if (!usp_walk_with_moment(process, registers, &options))
        return false;
    machine->pcs.count =
        usp_walk(process->space, registers, &options, machine->pcs.items, capacity, &stop);
    machine->copied_frames = machine->pcs.count;
    *reason = stop.reason;
    if (usp_runtimes_switcher(process->runtimes))
        return usp_cross_by_chain(process, event, registers, &options, reason) &&
               add_user_frames(process, time, reason);
    return (*reason != USP_STOP_STACK_COPY_ENDED ||
            join_chain(process, event, registers, reason)) &&
           add_user_frames(process, time, reason);
}

/* For a sample that has nothing but the kernel's walk by frame pointers. The tables tell where that
 * has skipped a caller, and from where on it has followed something that is no frame pointer. */
static bool follow_chain(usp_process *process, const usp_event *event, usp_sample *sample) {
    usp_machine *machine = process->machine;
    usp_span chain = usp_perf_chain(event, false);
    uint64_t time = machine->is_monotonic ? event->time : UINT64_MAX;
    if (!chain.size || !usp_arch_for(machine->cpu))
        return true;
    machine->pcs.count = 0;
    if (!usp_process_prepare(process, machine->cpu, time) || !reserve_pcs(machine, chain.size / 8))
        return false;
    chain_link link = KEEPS_RECORD;
    bool may_have_skipped = false;
    for (size_t i = 0; i < chain.size / 8 && link != BREAKS_CHAIN && link != IS_OUTERMOST; i++) {
        uint64_t pc = usp_load64(chain.data + 8 * i) & process->space->address_mask;
        const usp_code_mapping *mapping = usp_process_mapping_at(process, pc);
        if (i && !mapping)
            break;
        machine->frame_flags.items[i] = i ? USP_FRAME_AFTER_CALL : 0;
        machine->pcs.items[machine->pcs.count++] = pc;
        link = link_at(process->space, (usp_query){pc, i > 0});
        may_have_skipped |=
            link == LEAVES_CHAIN || !mapping || (mapping->binary && !mapping->binary->file);
    }
    sample->stop = link != IS_OUTERMOST ? USP_STOP_STACK_COPY_ENDED
                   : may_have_skipped   ? USP_STOP_GUESSED
                                        : USP_STOP_COMPLETE;
    if (sample->stop != USP_STOP_COMPLETE)
        sample->remedy =
            "perf followed frame pointers, which some of this code does not keep, so callers are "
            "missing. Record with `--call-graph dwarf`, or with `unspool record`.";
    return add_user_frames(process, time, &sample->stop);
}

/* In exec and exit the registers still point into a program that is gone. */
static bool has_program(usp_process *process, const usp_event *event,
                        const usp_registers *registers) {
    uint64_t pc = registers->value[usp_arch_for(registers->cpu)->pc];
    process->is_in_exec &= event->is_kernel && !usp_process_mapping_at(process, pc);
    return !process->is_in_exec && (process->mappings.root || !event->is_kernel);
}

bool usp_machine_walk(usp_machine *machine, const usp_event *event, const usp_registers *registers,
                      usp_sample *sample) {
    usp_oom_mark mark = usp_mark_oom();
    *sample = (usp_sample){.size = sizeof *sample,
                           .stop = event->is_kernel ? USP_STOP_COMPLETE : USP_STOP_NO_PROGRESS,
                           .pid = event->pid,
                           .thread_id = event->tid,
                           .time_ns = event->time,
                           .count = 1,
                           .weight = event->amount,
                           .thread_name = usp_machine_thread_name(machine, event->pid, event->tid)};
    usp_process *process = usp_machine_process(machine, event->pid);
    machine->frames.count = 0;
    if (!process || !add_kernel_frames(machine, event) ||
        (registers && has_program(process, event, registers) &&
         !walk_program(process, event, registers, &sample->stop)))
        return false;
    if (!registers && !follow_chain(process, event, sample))
        return false;
    sample->frames = machine->frames.items;
    sample->frame_count = machine->frames.count;
    return !usp_oom_since(mark);
}

bool usp_machine_recover_frame_pointer(usp_machine *machine, const usp_event *event,
                                       usp_registers *registers) {
    const usp_process *process = usp_machine_process(machine, event->pid);
    usp_walk_options options = {.size = sizeof options,
                                .stack = event->stack.data,
                                .stack_address = registers->value[usp_arch_for(registers->cpu)->sp],
                                .stack_size = event->stack.size};
    return process && process->space &&
           usp_recover_frame_pointer(process->space, registers, &options);
}
