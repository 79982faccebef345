#include "analysis/analysis.h"

#include "analysis/callee.h"
#include "analysis/derived.h"
#include "base/out_of_memory.h"

bool usp_can_analyse(const usp_image *image) {
    return image->arch && !image->arch_at && image->segment_count && usp_lifter_for(image->arch);
}

static usp_range function_of(const usp_analysis *analysis, const usp_derived_row *row) {
    return (usp_range){analysis->image->base + row->function_start,
                       analysis->image->base + row->function_end};
}

static usp_verdict answer_from(const usp_analysis *analysis, const usp_derived_row *row,
                               usp_answer *answer) {
    if (!row || !row->rule)
        return USP_VERDICT_UNDECIDED;
    memcpy(&answer->rule, row->rule, usp_rule_size(row->rule));
    answer->rule.expressions = (usp_span){0};
    unsigned sp = analysis->image->arch->sp;
    bool has_other_way = row->sp_height != INT32_MIN && answer->rule.cfa.base != sp;
    answer->cfa_from_sp = has_other_way ? usp_is(sp, row->sp_height) : (usp_location){0};
    answer->function = function_of(analysis, row);
    answer->row_start = 0; /* Tables may cover part of the row. */
    answer->row_end = analysis->image->base + row->end;
    return USP_VERDICT_RULE;
}

usp_verdict usp_find_derived_rule(const usp_analysis *analysis, usp_query query,
                                  usp_answer *answer) {
    const usp_derived_row *row = usp_find_row(analysis, usp_query_address(query));
    return row ? answer_from(analysis, row, answer) : USP_VERDICT_PENDING;
}

static const usp_derived_row *row_at(usp_analysis *analysis, uint64_t address) {
    const usp_derived_row *row = usp_find_row(analysis, address);
    if (row || !usp_image_stored(analysis->image, address).size || !usp_lock_program(analysis))
        return row;
    row = usp_derive_row(analysis, address);
    usp_unlock_program(analysis);
    return row;
}

usp_verdict usp_derive_rule(usp_analysis *analysis, usp_query query, usp_answer *answer) {
    usp_oom_mark mark = usp_mark_oom();
    const usp_derived_row *row = row_at(analysis, usp_query_address(query));
    return !row && usp_oom_since(mark) ? USP_VERDICT_PENDING : answer_from(analysis, row, answer);
}

static bool function_at(usp_analysis *analysis, uint64_t address, usp_range *function) {
    const usp_derived_row *row = row_at(analysis, address);
    if (row)
        *function = function_of(analysis, row);
    return row && row->rule && usp_range_holds(*function, address);
}

bool usp_derived_function(usp_analysis *analysis, uint64_t address, usp_range *function) {
    /* Assembly runs on from one function into the next, and then the tables know better. */
    usp_range entry;
    return function_at(analysis, address, function) &&
           !(usp_image_next_function(analysis->image, function->start, &entry) &&
             entry.end <= address);
}

/* False if out of memory. */
static bool derive_in(usp_analysis *analysis, usp_program *program, usp_range code) {
    const usp_image *image = analysis->image;
    for (uint64_t address = code.start; address < code.end;) {
        usp_answer answer;
        const usp_front_end *source;
        uint32_t offset = (uint32_t)(address - image->base);
        if (usp_image_find_rule(image, (usp_query){address, false}, NULL, &answer, &source) ==
            USP_LOOKUP_FOUND) {
            address = usp_max(answer.function.end, address + 1);
        } else if (usp_program_lift(program, offset)->is_padding) {
            address += usp_program_lift(program, offset)->length;
        } else {
            const usp_derived_row *row = usp_derive_row(analysis, address);
            if (!row)
                return false;
            address = image->base + row->end;
        }
    }
    return true;
}

usp_status usp_derive_uncovered(usp_analysis *analysis, usp_error *error) {
    const usp_image *image = analysis->image;
    if (!usp_can_analyse(image))
        return USP_OK;
    usp_program *program = usp_lock_program(analysis);
    bool has_memory = program != NULL;
    for (size_t i = 0; has_memory && i < image->segment_count; i++) {
        usp_stretch code = usp_program_segment(program, &image->segments[i]);
        has_memory = derive_in(analysis, program,
                               (usp_range){image->base + code.start, image->base + code.end});
    }
    if (program)
        usp_unlock_program(analysis);
    return has_memory ? USP_OK : usp_fail_no_memory(error);
}

static void note_exit(const usp_program *program, uint32_t address, usp_exits *exits) {
    const usp_image *image = program->image;
    uint64_t slot =
        image->arch->thunk_slot(usp_program_code(program, address), image->base + address, 0);
    if (slot && exits && exits->count < USP_COUNT(exits->slots))
        exits->slots[exits->count++] = slot;
}

static usp_reach search_for(usp_program *program, uint32_t start, uint64_t goal, uint64_t function,
                            usp_exits *exits) {
    enum { MOST_INSTRUCTIONS = 2000 };
    usp_dict seen = {0};
    USP_VECTOR(uint32_t) paths = {0};
    usp_reach reach = usp_vector_push(&paths, start) ? USP_REACH_NO : USP_REACH_MAYBE;
    while (paths.count && reach != USP_REACH_YES) {
        uint32_t address = paths.items[--paths.count];
        if (usp_dict_get(&seen, address))
            continue;
        usp_instruction next = *usp_program_lift(program, address);
        uint32_t after = address + next.length;
        bool jumps = next.flow == USP_FLOW_JUMP || next.flow == USP_FLOW_BRANCH;
        if (jumps)
            note_exit(program, next.via == USP_ZERO ? next.target : address, exits);
        bool goes_on =
            next.flow == USP_FLOW_NEXT || next.flow == USP_FLOW_BRANCH ||
            (next.flow == USP_FLOW_CALL &&
             !usp_program_starts_function(program, usp_program_skip_padding(program, after)));
        if (goal - address < next.length || address == function)
            reach = USP_REACH_YES;
        else if (seen.count == MOST_INSTRUCTIONS || !usp_dict_put(&seen, address, 1) ||
                 (goes_on && !usp_vector_push(&paths, after)) ||
                 (jumps && (next.via != USP_ZERO || !usp_vector_push(&paths, next.target))))
            reach = USP_REACH_MAYBE;
    }
    usp_dict_free(&seen);
    usp_free(paths.items);
    return reach;
}

usp_reach usp_call_reaches(usp_analysis *analysis, uint64_t target, usp_query query,
                           usp_exits *exits) {
    uint64_t base = analysis->image->base, address = usp_query_address(query);
    usp_range function = {UINT64_MAX, UINT64_MAX};
    if (function_at(analysis, address, &function) && function.start == target)
        return USP_REACH_YES;
    usp_program *program =
        usp_image_stored(analysis->image, target).size ? usp_lock_program(analysis) : NULL;
    if (!program)
        return USP_REACH_MAYBE;
    usp_reach reach = search_for(program, (uint32_t)(target - base), address - base,
                                 function.start - base, exits);
    usp_unlock_program(analysis);
    return reach;
}
