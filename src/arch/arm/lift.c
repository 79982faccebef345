/* Lifting 32-bit ARM: the survey says how to read an address, and conditions are resolved here. */
#include "arch/arm/survey.h"
#include "base/sorted.h"

static void *open_survey(const usp_arch *arch) {
    (void)arch;
    return usp_alloc(1, sizeof(usp_arm_survey));
}

static void close_survey(void *decoder) {
    usp_arm_survey *survey = decoder;
    for (size_t i = 0; i < survey->regions.count; i++)
        usp_free(survey->regions.items[i].marks);
    usp_free(survey->regions.items);
    usp_free(survey->functions.items);
    usp_dict_free(&survey->cases);
    usp_free(survey);
}

static void note_function(void *decoder, uint32_t address) {
    (void)usp_vector_push(&((usp_arm_survey *)decoder)->functions, address);
}

static void find_transfers(void *decoder, usp_span code, uint32_t address, usp_transfer_fn visit,
                           void *context) {
    usp_arm_survey_code(decoder, code, address, visit, context);
}

static uint64_t written_by(const usp_instruction *lifted) {
    uint64_t written = lifted->clobbered;
    for (const usp_op *op = lifted->ops; op < lifted->ops + lifted->op_count; op++) {
        if (op->kind == USP_OP_LOAD_MANY)
            written |= (uint32_t)op->value;
        else if (op->kind <= USP_OP_LOAD)
            written |= USP_BIT(op->reg);
    }
    return written;
}

/* Compilers move the sp under a condition only on the way out, as in: addeq sp, 8; popeq {r4, pc}.
 * What follows is then reached without that. Any other register may or may not have changed. */
static void apply_condition(usp_instruction *out, bool leaves) {
    enum { CHANGED_BY_CALLS = 0x100f };
    if (out->flow == USP_FLOW_JUMP && out->via == USP_ZERO && !leaves) {
        out->flow = USP_FLOW_BRANCH;
        return;
    }
    bool goes_on = out->flow == USP_FLOW_NEXT && !usp_arm_moves_sp(out);
    *out =
        (usp_instruction){.clobbered = goes_on                      ? written_by(out)
                                       : out->flow == USP_FLOW_CALL ? CHANGED_BY_CALLS
                                                                    : 0,
                          .via = USP_ZERO,
                          .length = out->length,
                          .may_lack_frame = leaves,
                          .may_return = out->flow == USP_FLOW_RETURN || out->flow == USP_FLOW_JUMP};
}

static void lift(void *decoder, usp_span code, uint32_t address, usp_instruction *out) {
    const usp_arm_survey *survey = decoder;
    size_t rank = usp_count_up_to(survey->regions.items, survey->regions.count,
                                  sizeof(usp_arm_region), address);
    const usp_arm_region *region = rank ? &survey->regions.items[rank - 1] : NULL;
    unsigned marks = region ? usp_arm_marks_at(region, address) : 0;
    uint32_t entry = marks & USP_ARM_SWITCH ? (uint32_t)usp_dict_get(&survey->cases, address) : 0;
    if (entry) {
        out->length = entry & USP_ARM_CASE_LENGTH;
        out->flow = entry & USP_ARM_CASE_GOES_ON ? USP_FLOW_BRANCH : USP_FLOW_JUMP;
        out->target = address + (uint32_t)usp_sign_extend(entry >> USP_ARM_CASE_DISTANCE_SHIFT,
                                                          32 - USP_ARM_CASE_DISTANCE_SHIFT);
        return;
    }
    bool is_data = (marks & USP_ARM_DATA) && marks < USP_ARM_NAMED;
    if (address % 2 || is_data || !(marks & (USP_ARM_STARTS_A32 | USP_ARM_STARTS_THUMB))) {
        out->length = (uint8_t)(2 - address % 2);
        out->flow = USP_FLOW_INVALID;
        out->is_padding = region != NULL;
        return;
    }
    usp_arm_instruction next = usp_arm_start();
    (marks & USP_ARM_STARTS_A32 ? usp_a32_decode : usp_thumb_decode)(code, address, &next);
    if (next.literal_register != USP_NO_REGISTER) {
        usp_span literal = usp_arm_code_at(region, next.literal);
        if (literal.size >= 4)
            usp_arm_set(&next, next.literal_register, USP_ZERO, usp_load32(literal.data));
        else
            usp_arm_clobber(&next, next.literal_register);
    }
    *out = next.lifted;
    if (marks & USP_ARM_CONDITIONAL)
        apply_condition(out, marks & USP_ARM_LEAVES);
}

const usp_lifter usp_lifter_arm = {.open = open_survey,
                                   .close = close_survey,
                                   .note_function = note_function,
                                   .lift = lift,
                                   .find_transfers = find_transfers};
