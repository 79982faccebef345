/* Breakpad's STACK CFI: an expression for each register, over the callee's registers and .cfa. */
#include "formats/postfix/expression.h"

void usp_postfix_row_update(usp_postfix_row *row, const usp_arch *arch, usp_span text) {
    usp_span untracked, *expression = &untracked;
    const uint8_t *start = text.data;
    for (usp_span word; (word = usp_postfix_word(&text)).size;) {
        const uint8_t *end = word.data + word.size;
        if (end[-1] == ':') {
            word.size--;
            start = end;
            if (usp_word_is(word, ".cfa")) {
                expression = &row->cfa;
            } else if (usp_word_is(word, ".ra")) {
                expression = &row->return_address;
            } else {
                unsigned target = usp_postfix_register(arch, word);
                expression = target == USP_NO_REGISTER ? &untracked : &row->registers[target];
            }
        }
        *expression = (usp_span){start, (size_t)(end - start)};
    }
}

static usp_value evaluate(usp_evaluator *evaluator, const usp_arch *arch, usp_span text,
                          bool knows_cfa) {
    evaluator->operation_count = 0;
    for (usp_span word; (word = usp_postfix_word(&text)).size;) {
        if (usp_evaluator_apply(evaluator, word))
            continue;
        unsigned term = knows_cfa && usp_word_is(word, ".cfa") ? USP_TERM_CFA
                                                               : usp_postfix_register(arch, word);
        usp_evaluator_push(
            evaluator,
            (usp_value){(uint8_t)(term == USP_NO_REGISTER ? USP_TERM_UNKNOWN : term), 0});
    }
    usp_value value = usp_evaluator_pop(evaluator);
    if (evaluator->depth && !evaluator->problem)
        evaluator->problem = "an expression lacks an operator";
    return value;
}

const char *usp_postfix_row_rule(const usp_postfix_row *row, const usp_arch *arch,
                                 usp_bytecode_pool *pool, usp_rule *rule) {
    if (!row->cfa.size)
        return "a record has no rule for .cfa";
    usp_evaluator evaluator = {0};
    const usp_value cfa = {USP_TERM_CFA, 0};
    usp_evaluator_set_cfa(&evaluator, pool, evaluate(&evaluator, arch, row->cfa, false), rule);
    for (unsigned target = 0; target < arch->pc; target++) {
        if (!row->registers[target].size)
            continue;
        usp_value value = evaluate(&evaluator, arch, row->registers[target], true);
        if (value.term != target || value.offset)
            usp_evaluator_set(&evaluator, pool, cfa, target, value, rule);
    }
    /* The format cannot say whether a return address is signed, and stripping does no harm. */
    if (arch->link != USP_NO_REGISTER)
        rule->flags |= USP_RULE_SIGNED_RETURN;

    /* Writers show an undefined return address as ".undef", or by leaving it out. */
    usp_span text = row->return_address.size ? row->return_address : row->registers[arch->pc];
    usp_span rest = text, first = usp_postfix_word(&rest);
    if (usp_word_is(first, ".undef") || (!first.size && arch->link == USP_NO_REGISTER)) {
        rule->flags |= USP_RULE_OUTERMOST;
    } else if (first.size) {
        usp_value value = evaluate(&evaluator, arch, text, true);
        if (value.term == USP_TERM_UNKNOWN)
            return "the return address depends on an unknown name";
        /* ".ra: x30" stays in force after a later record has said where x30 is saved. */
        if (value.term != arch->link || value.offset)
            usp_evaluator_set(&evaluator, pool, cfa, arch->pc, value, rule);
    }
    return evaluator.problem;
}
