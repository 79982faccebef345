/* A sample has a copy of one stack, but Go's frames go on in another. Go keeps the frame-pointer
 * chain across its switches, and the kernel followed that at the moment of the sample. */
#include "formats/go/switches.h"
#include "targets/perf/moment.h"
#include "unwind/lookup.h"

typedef struct {
    bool keeps_record, is_outermost;
    bool was_interrupted; /* Its caller was. */
} chain_link;

static chain_link link_at(const usp_process *process, const usp_runtime *go, usp_query query) {
    usp_found_rule found = {.pin = {0}};
    usp_look_up_rule(process->space, query, USP_WALK_MAY_BLOCK, &found);
    usp_unpin(&found.pin);
    const usp_rule *rule = &found.answer.rule;
    if (!found.has_rule)
        return (chain_link){0};
    usp_query linked = {query.pc - go->bias, query.after_call};
    return (chain_link){usp_go_keeps_record(usp_go_table_of(&go->file->image), linked) ||
                            (rule->cfa.kind == USP_LOCATION_IS && query.after_call &&
                             rule->cfa.base == process->space->arch->fp),
                        rule->flags & (USP_RULE_OUTERMOST | USP_RULE_MAY_BE_OUTERMOST),
                        rule->flags & USP_RULE_SIGNAL_FRAME};
}

/* The place in the kernel's chain of what the record at `wanted` returns to, or 0. */
static size_t place_in_chain(const usp_arch *arch, const usp_registers *registers, usp_span stack,
                             uint64_t wanted, size_t count) {
    uint64_t sp = registers->value[arch->sp], fp = registers->value[arch->fp];
    for (size_t place = 1; place < count; place++) {
        if (fp == wanted)
            return place;
        if (!usp_span_holds(stack, fp - sp, arch->word_size))
            break;
        fp = usp_load_word(stack.data + (fp - sp), arch->word_size);
    }
    return 0;
}

/* Adds the caller that the chain leaves out after a switch without a record, if it can be told. */
static bool add_skipped_caller(usp_machine *machine, const usp_runtime *go, uint64_t outer) {
    const uint64_t *end = machine->pcs.items + machine->pcs.count;
    uint64_t site =
        machine->pcs.count < 2
            ? 0
            : usp_go_find_switch_site(usp_go_table_of(&go->file->image), end[-2] - go->bias,
                                      end[-1] - go->bias, outer - go->bias);
    if (site) {
        machine->frame_flags.items[machine->pcs.count] = USP_FRAME_AFTER_CALL;
        machine->pcs.items[machine->pcs.count++] = site + go->bias;
    }
    return site;
}

bool usp_cross_by_chain(usp_process *process, const usp_event *event,
                        const usp_registers *registers, const usp_walk_options *options,
                        usp_stop_reason *reason) {
    usp_machine *machine = process->machine;
    const usp_runtime *go = usp_runtimes_switcher(process->runtimes);
    const usp_arch *arch = process->space->arch;
    usp_span chain = usp_perf_chain(event, false);
    size_t count = chain.size / 8;
    usp_cursor cursor;
    if (!go || !count ||
        (*reason != USP_STOP_STACK_COPY_ENDED && *reason != USP_STOP_MEMORY_UNREADABLE) ||
        usp_cursor_init(&cursor, process->space, registers, options) != USP_OK)
        return true;
    for (size_t i = 1; i < machine->pcs.count; i++)
        usp_cursor_step(&cursor);
    usp_registers last;
    usp_cursor_registers(&cursor, &last);
    size_t next = last.known & USP_BIT(arch->fp)
                      ? place_in_chain(arch, registers, event->stack, last.value[arch->fp], count)
                      : 0;
    machine->frame_flags.count = machine->pcs.count;
    if (!usp_vector_reserve(&machine->pcs, count) ||
        !usp_vector_reserve(&machine->frame_flags, count))
        return false;
    chain_link link = link_at(
        process, go, (usp_query){last.value[arch->pc], last.flags & USP_REGISTERS_AFTER_CALL});
    if (next && !link.keeps_record)
        link.keeps_record = add_skipped_caller(machine, go, usp_load64(chain.data + 8 * next));
    for (; next && next < count && link.keeps_record && !link.is_outermost; next++) {
        usp_query query = {usp_load64(chain.data + 8 * next), !link.was_interrupted};
        if (!usp_process_mapping_at(process, query.pc))
            break;
        machine->frame_flags.items[machine->pcs.count] =
            query.after_call ? USP_FRAME_AFTER_CALL : 0;
        machine->pcs.items[machine->pcs.count++] = query.pc;
        link = link_at(process, go, query);
        *reason = link.is_outermost ? USP_STOP_COMPLETE : *reason;
    }
    return true;
}
