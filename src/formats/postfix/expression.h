/* Evaluates postfix text on paper: values are terms over the registers of the frame being left. */
#ifndef USP_FORMATS_POSTFIX_EXPRESSION_H
#define USP_FORMATS_POSTFIX_EXPRESSION_H

#include "formats/postfix/postfix.h"

/* A term below USP_REGISTER_COUNT is that register. */
enum {
    USP_TERM_ZERO = USP_REGISTER_COUNT,
    USP_TERM_CFA,
    USP_TERM_UNKNOWN, /* Spreads to whatever is computed from it. */
    USP_TERM_FIRST_OPERATION,
    USP_MAX_OPERATIONS = 24,
    USP_MAX_OPERANDS = 12
};

typedef struct usp_value {
    uint8_t term;
    int32_t offset; /* Added to the term. */
} usp_value;

/* Zero is ready for use. */
typedef struct usp_evaluator {
    struct {
        char sign;
        usp_value left, right;
    } operations[USP_MAX_OPERATIONS];
    usp_value stack[USP_MAX_OPERANDS];
    uint8_t operation_count, depth;
    const char *problem; /* The first, as a static phrase. */
} usp_evaluator;

/* Takes the next word off `text`; empty at its end. */
usp_span usp_postfix_word(usp_span *text);

static inline bool usp_word_is(usp_span word, const char *text) {
    return word.size == strlen(text) && memcmp(word.data, text, word.size) == 0;
}

/* Our number for a register, with or without its dollar sign, or USP_NO_REGISTER. */
unsigned usp_postfix_register(const usp_arch *arch, usp_span word);

void usp_evaluator_push(usp_evaluator *evaluator, usp_value value);
usp_value usp_evaluator_pop(usp_evaluator *evaluator);

/* Acts on a number or an operator, and returns false for any other word. */
bool usp_evaluator_apply(usp_evaluator *evaluator, usp_span word);

/* Starts `rule` with `cfa`. */
void usp_evaluator_set_cfa(usp_evaluator *evaluator, usp_bytecode_pool *pool, usp_value cfa,
                           usp_rule *rule);

/* Adds a register to `rule`, relative to the CFA wherever it has a term in common with `cfa`. */
void usp_evaluator_set(usp_evaluator *evaluator, usp_bytecode_pool *pool, usp_value cfa,
                       unsigned target, usp_value value, usp_rule *rule);

/* The offset of a copy of `bytecode` in usp_bytecode_pool_bytes, or -1 if the pool is full. */
int32_t usp_bytecode_pool_intern(usp_bytecode_pool *pool, usp_span bytecode);
usp_span usp_bytecode_pool_bytes(const usp_bytecode_pool *pool);

#endif
