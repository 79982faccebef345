#include "formats/postfix/expression.h"

enum {
    DW_OP_deref = 0x06,
    DW_OP_const4s = 0x0d,
    DW_OP_pick = 0x15,
    DW_OP_and = 0x1a,
    DW_OP_div = 0x1b,
    DW_OP_minus = 0x1c,
    DW_OP_mod = 0x1d,
    DW_OP_mul = 0x1e,
    DW_OP_neg = 0x1f,
    DW_OP_plus = 0x22,
    DW_OP_bregx = 0x92
};

usp_span usp_postfix_word(usp_span *text) {
    size_t start = 0;
    while (start < text->size && text->data[start] <= ' ')
        start++;
    size_t end = start;
    /* Some compilers leave out the space after an assignment: "$T0 $ebp =$eip". */
    while (end < text->size && text->data[end] > ' ' && (end == start || text->data[start] != '='))
        end++;
    usp_span word = usp_span_clip(*text, start, end - start);
    *text = usp_span_from(*text, end);
    return word;
}

unsigned usp_postfix_register(const usp_arch *arch, usp_span word) {
    if (usp_span_starts_with(word, "$", 1))
        word = usp_span_from(word, 1);
    for (const usp_register_alias *alias = arch->register_aliases; alias && alias->name; alias++)
        if (usp_word_is(word, alias->name))
            return alias->number;
    for (unsigned i = 0; word.size && i <= arch->pc; i++)
        if (arch->register_names[i] && usp_word_is(word, arch->register_names[i]))
            return i;
    return USP_NO_REGISTER;
}

static void fail(usp_evaluator *evaluator, const char *problem) {
    if (!evaluator->problem)
        evaluator->problem = problem;
}

void usp_evaluator_push(usp_evaluator *evaluator, usp_value value) {
    if (evaluator->depth < USP_MAX_OPERANDS)
        evaluator->stack[evaluator->depth++] = value;
    else
        fail(evaluator, "an expression is too deep");
}

usp_value usp_evaluator_pop(usp_evaluator *evaluator) {
    if (evaluator->depth)
        return evaluator->stack[--evaluator->depth];
    fail(evaluator, "an operator lacks an operand");
    return (usp_value){USP_TERM_UNKNOWN, 0};
}

static usp_value plus(usp_value value, uint32_t amount) {
    return (usp_value){value.term, (int32_t)((uint32_t)value.offset + amount)};
}

static usp_value operate(usp_evaluator *evaluator, char sign, usp_value left, usp_value right) {
    if (left.term == USP_TERM_UNKNOWN || right.term == USP_TERM_UNKNOWN)
        return (usp_value){USP_TERM_UNKNOWN, 0};
    if ((sign == '+' || sign == '-') && right.term == USP_TERM_ZERO)
        return plus(left, sign == '+' ? (uint32_t)right.offset : 0 - (uint32_t)right.offset);
    if (sign == '+' && left.term == USP_TERM_ZERO)
        return plus(right, (uint32_t)left.offset);
    if (evaluator->operation_count == USP_MAX_OPERATIONS) {
        fail(evaluator, "a program is too long");
        return (usp_value){USP_TERM_UNKNOWN, 0};
    }
    unsigned index = evaluator->operation_count++;
    evaluator->operations[index].sign = sign;
    evaluator->operations[index].left = left;
    evaluator->operations[index].right = right;
    return (usp_value){(uint8_t)(USP_TERM_FIRST_OPERATION + index), 0};
}

/* Wraps around, since some writers print a negative offset as an unsigned number. */
static bool parse_number(usp_span word, usp_value *value) {
    bool is_negative = word.size > 1 && word.data[0] == '-';
    uint32_t number = 0;
    for (size_t i = is_negative; i < word.size; i++) {
        if (word.data[i] < '0' || word.data[i] > '9')
            return false;
        number = number * 10 + (uint32_t)(word.data[i] - '0');
    }
    *value = (usp_value){USP_TERM_ZERO, (int32_t)(is_negative ? 0 - number : number)};
    return true;
}

bool usp_evaluator_apply(usp_evaluator *evaluator, usp_span word) {
    usp_value value;
    if (word.size == 1 && strchr("+-*/%@^", word.data[0])) {
        char sign = (char)word.data[0];
        usp_value right =
            sign == '^' ? (usp_value){USP_TERM_ZERO, 0} : usp_evaluator_pop(evaluator);
        value = operate(evaluator, sign, usp_evaluator_pop(evaluator), right);
    } else if (!parse_number(word, &value)) {
        return false;
    }
    usp_evaluator_push(evaluator, value);
    return true;
}

typedef struct {
    usp_evaluator *evaluator;
    usp_value cfa;
    uint8_t bytes[127];
    size_t size;
} compiler;

static void put(compiler *out, unsigned byte) {
    if (out->size < sizeof out->bytes)
        out->bytes[out->size++] = (uint8_t)byte;
    else
        fail(out->evaluator, "an expression is too long");
}

static void put_constant(compiler *out, int32_t constant) {
    put(out, DW_OP_const4s);
    for (unsigned shift = 0; shift < 32; shift += 8)
        put(out, (uint32_t)constant >> shift);
}

static usp_value relative_to(usp_value cfa, usp_value value) {
    if (value.term != cfa.term || value.term == USP_TERM_ZERO)
        return value;
    return (usp_value){USP_TERM_CFA, plus(value, 0 - (uint32_t)cfa.offset).offset};
}

static unsigned opcode_of(char sign) {
    static const char signs[] = "+-*/%@^";
    static const uint8_t opcodes[] = {DW_OP_plus, DW_OP_minus, DW_OP_mul,  DW_OP_div,
                                      DW_OP_mod,  DW_OP_and,   DW_OP_deref};
    return opcodes[strchr(signs, sign) - signs];
}

/* `depth` values lie above the CFA on the DWARF stack. An operation's operands are older than it,
 * so the recursion is bounded by USP_MAX_OPERATIONS. */
static void compile(compiler *out, usp_value value, unsigned depth) {
    value = relative_to(out->cfa, value);
    if (out->evaluator->problem)
        return;
    if (value.term == USP_TERM_ZERO) {
        put_constant(out, value.offset);
        return;
    }
    if (value.term == USP_TERM_CFA) {
        put(out, DW_OP_pick);
        put(out, depth);
    } else if (value.term < USP_REGISTER_COUNT) {
        put(out, DW_OP_bregx);
        put(out, value.term);
        put(out, 0);
    } else {
        unsigned index = value.term - (unsigned)USP_TERM_FIRST_OPERATION;
        char sign = out->evaluator->operations[index].sign;
        compile(out, out->evaluator->operations[index].left, depth);
        if (sign != '^')
            compile(out, out->evaluator->operations[index].right, depth + 1);
        if (sign == '@') /* Aligns down to a power of two. */
            put(out, DW_OP_neg);
        put(out, opcode_of(sign));
    }
    if (value.offset) {
        put_constant(out, value.offset);
        put(out, DW_OP_plus);
    }
}

static usp_location locate(usp_evaluator *evaluator, usp_bytecode_pool *pool, usp_value cfa,
                           usp_value value) {
    if (value.term == USP_TERM_UNKNOWN)
        return (usp_location){.kind = USP_LOCATION_UNDEFINED};
    value = relative_to(cfa, value);
    unsigned index = value.term - (unsigned)USP_TERM_FIRST_OPERATION;
    bool is_load =
        index < USP_MAX_OPERATIONS && !value.offset && evaluator->operations[index].sign == '^';
    if (is_load)
        value = relative_to(cfa, evaluator->operations[index].left);
    if (value.term < USP_REGISTER_COUNT || value.term == USP_TERM_CFA) {
        unsigned base = value.term == USP_TERM_CFA ? USP_CFA : value.term;
        return is_load ? usp_at(base, value.offset) : usp_is(base, value.offset);
    }
    compiler out = {.evaluator = evaluator, .cfa = cfa};
    compile(&out, value, 0);
    int32_t offset =
        evaluator->problem ? 0 : usp_bytecode_pool_intern(pool, (usp_span){out.bytes, out.size});
    if (offset < 0)
        fail(evaluator, "the table has too many distinct expressions");
    return (usp_location){.kind = is_load ? USP_LOCATION_AT_EXPRESSION : USP_LOCATION_IS_EXPRESSION,
                          .offset = offset};
}

void usp_evaluator_set_cfa(usp_evaluator *evaluator, usp_bytecode_pool *pool, usp_value cfa,
                           usp_rule *rule) {
    if (cfa.term == USP_TERM_UNKNOWN)
        fail(evaluator, "the caller's stack pointer depends on an unknown name");
    usp_rule_init(rule, locate(evaluator, pool, (usp_value){USP_TERM_UNKNOWN, 0}, cfa));
    if (usp_is_expression(rule->cfa))
        rule->expressions = usp_bytecode_pool_bytes(pool);
}

void usp_evaluator_set(usp_evaluator *evaluator, usp_bytecode_pool *pool, usp_value cfa,
                       unsigned target, usp_value value, usp_rule *rule) {
    usp_location location = locate(evaluator, pool, cfa, value);
    usp_rule_set(rule, target, location);
    if (usp_is_expression(location))
        rule->expressions = usp_bytecode_pool_bytes(pool);
}
