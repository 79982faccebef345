/* Comparing a module's tables with its code. */
#include "analysis/analysis.h"
#include "analysis/derived.h"
#include "base/blocking.h"
#include "base/out_of_memory.h"
#include "base/sized.h"
#include "formats/dwarf/expression.h"
#include "inspect/rule_text.h"
#include "unwind/lookup.h"

#include <unspool/rules.h>

USP_LINKS_BLOCKING_PARTS;

typedef struct {
    usp_module *module;
    usp_image_file *file;
    usp_finding_fn visit;
    void *context;
    bool is_stopped;
    usp_oom_mark mark;
    usp_status status;
    usp_error *error;
    usp_found_rule found; /* It serves the rest of its row. */
    usp_bookmark bookmark;
    uint64_t debt;
    usp_check_totals totals;
    usp_finding open; /* Held back while later instructions extend it. */
    uint32_t open_function;
    char table[1024], analysis[1024];
} check;

typedef enum { AGREE, DISAGREE, CANNOT_TELL } comparison;

typedef struct {
    const usp_arch *arch;
    uint64_t pc;
} instant;

/* With an sp of 0, an expression's value is the frame's height. */
static bool get_register(void *context, unsigned index, uint64_t *value) {
    const instant *now = context;
    *value = index == now->arch->pc ? now->pc : 0;
    return index == now->arch->pc || index == now->arch->sp;
}

static bool refuse_load(void *context, uint64_t address, unsigned size, uint64_t *value) {
    (void)context, (void)address, (void)size;
    *value = 0;
    return false;
}

/* One expression serves all of a PLT, by looking at the pc. */
static usp_location cfa_at(const usp_arch *arch, const usp_rule *rule, uint64_t pc) {
    instant now = {arch, pc};
    usp_expression_host host = {arch, get_register, refuse_load, &now};
    uint64_t height;
    bool is_plain =
        rule->cfa.kind == USP_LOCATION_IS_EXPRESSION &&
        !usp_evaluate_expression(&host, usp_expression_bytecode(rule, rule->cfa), NULL, &height);
    return is_plain ? usp_is(arch->sp, (int32_t)height) : rule->cfa;
}

/* The two may reach the same CFA from different registers. */
static comparison compare(const usp_arch *arch, const usp_rule *table, uint64_t pc,
                          const usp_derived_row *row) {
    const usp_rule *derived = row->rule;
    if (!derived ||
        (table->flags & (USP_RULE_SIGNAL_FRAME | USP_RULE_SEARCH | USP_RULE_AFTER_ARGUMENTS)))
        return CANNOT_TELL;
    if ((table->flags | derived->flags) & USP_RULE_OUTERMOST)
        return table->flags & derived->flags & USP_RULE_OUTERMOST ? AGREE : CANNOT_TELL;
    usp_location cfa = cfa_at(arch, table, pc);
    if (usp_location_equal(cfa, derived->cfa))
        return AGREE;
    int32_t height = cfa.base == arch->sp   ? row->sp_height
                     : cfa.base == arch->fp ? row->fp_height
                                            : INT32_MIN;
    if (cfa.kind != USP_LOCATION_IS || height == INT32_MIN || usp_rule_find(table, arch->sp))
        return CANNOT_TELL;
    return height == cfa.offset ? AGREE : DISAGREE;
}

static void flush(check *state) {
    if (state->open.end && state->visit && !state->is_stopped && !usp_oom_since(state->mark)) {
        state->is_stopped = state->visit(state->context, &state->open) != 0;
        state->mark = usp_mark_oom(); /* The callback's are its own. */
    }
    state->open.end = 0;
}

static void report(check *state, usp_finding_kind kind, usp_range range,
                   const usp_found_rule *found, const usp_derived_row *row) {
    if (state->open.end && state->open.kind == kind &&
        state->open_function == row->function_start) {
        state->open.end = range.end;
        return;
    }
    flush(state);
    const usp_arch *arch = state->file->image.arch;
    usp_text table = usp_text_in(state->table, sizeof state->table);
    usp_text analysis = usp_text_in(state->analysis, sizeof state->analysis);
    if (kind == USP_FINDING_DISAGREEMENT)
        usp_text_add_rule(&table, arch, &found->answer.rule);
    if (kind == USP_FINDING_DAMAGED)
        usp_text_add(&table, "%s", found->cause);
    if (row->rule)
        usp_text_add_rule(&analysis, arch, row->rule);
    state->open = (usp_finding){sizeof state->open, kind,         range.start,
                                range.end,          state->table, state->analysis};
    state->open_function = row->function_start;
}

/* False if the check cannot go on. */
static bool look_up(check *state, uint64_t address) {
    usp_found_rule *found = &state->found;
    if (found->has_rule && address < found->answer.row_end)
        return true;
    usp_look_up_in_module(state->module, (usp_query){address, false},
                          USP_WALK_MAY_BLOCK | USP_WALK_NO_ANALYSIS, &state->bookmark, found);
    if (!usp_is_work_bounded(&state->debt, found->work)) {
        flush(state);
        state->status = usp_fail_long_table(state->module, address, state->error);
        state->is_stopped = true;
    }
    return !state->is_stopped && !usp_oom_since(state->mark);
}

static void check_instruction(check *state, usp_range range, const usp_derived_row *row) {
    const usp_found_rule *found = &state->found;
    if (!look_up(state, range.start))
        return;
    if (!found->has_rule) {
        state->totals.without_table++;
        report(state,
               found->cause ? USP_FINDING_DAMAGED
               : row->rule  ? USP_FINDING_NO_TABLE
                            : USP_FINDING_NO_RULE,
               range, found, row);
        return;
    }
    comparison result = compare(state->file->image.arch, &found->answer.rule, range.start, row);
    if (result == DISAGREE && found->is_body_only) /* It does not claim to hold in prologues. */
        result = CANNOT_TELL;
    state->totals.agreeing += result == AGREE;
    state->totals.disagreeing += result == DISAGREE;
    state->totals.undecided += result == CANNOT_TELL;
    if (result == DISAGREE)
        report(state, USP_FINDING_DISAGREEMENT, range, found, row);
    else
        flush(state);
}

/* The lock is taken for each instruction, so that the callback may use the module. */
static bool check_segment(check *state, const usp_segment *segment) {
    const usp_image *image = &state->file->image;
    usp_program *program = usp_lock_program(&state->file->analysis);
    if (!program)
        return false;
    usp_stretch code = usp_program_segment(program, segment);
    usp_unlock_program(&state->file->analysis);
    for (uint64_t offset = code.start; offset < code.end && !state->is_stopped;) {
        if (!usp_lock_program(&state->file->analysis))
            return false;
        const usp_derived_row *row = usp_derive_row(&state->file->analysis, image->base + offset);
        usp_instruction instruction = *usp_program_lift(program, (uint32_t)offset);
        usp_unlock_program(&state->file->analysis);
        if (!row || usp_oom_since(state->mark))
            return false;
        uint64_t next = usp_min(offset + instruction.length, row->end),
                 base = state->module->info.base;
        if (!instruction.is_padding && (!row->rule || offset < row->function_end))
            check_instruction(state, (usp_range){base + offset, base + next}, row);
        offset = next;
    }
    flush(state);
    return !usp_oom_since(state->mark);
}

usp_status usp_module_check(usp_module *module, usp_finding_fn visit, void *context,
                            usp_check_totals *totals, usp_error *error) {
    usp_status status = usp_module_load(module, error);
    if (status != USP_OK)
        return status;
    check state = {module,
                   usp_module_part(module, USP_FILE_IMAGE),
                   visit,
                   context,
                   .mark = usp_mark_oom(),
                   .error = error};
    if (!state.file || !usp_can_analyse(&state.file->image))
        return usp_fail(error, USP_ERROR_UNSUPPORTED, "%s: %s", module->info.name,
                        !state.file || !state.file->image.segment_count ? "it has no code to check"
                        : state.file->image.arch_at
                            ? "code for two CPUs is not analysed"
                            : "checking x86 code needs capstone, which this build leaves out");
    const usp_image *image = &state.file->image;
    bool is_done = true;
    for (size_t i = 0; is_done && i < image->segment_count; i++)
        is_done = check_segment(&state, &image->segments[i]);
    const usp_error *problem = usp_module_file_problem(module);
    if (problem || !is_done)
        return problem ? usp_fail_as(error, problem) : usp_fail_no_memory(error);
    if (totals)
        USP_SIZED_WRITE(usp_check_totals, undecided, totals, &state.totals);
    return state.status;
}
