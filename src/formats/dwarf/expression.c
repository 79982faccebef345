#include "formats/dwarf/expression.h"

enum {
    OP_ADDR = 0x03,
    OP_DEREF = 0x06,
    OP_CONST1U = 0x08,
    OP_CONST1S = 0x09,
    OP_CONST2U = 0x0a,
    OP_CONST2S = 0x0b,
    OP_CONST4U = 0x0c,
    OP_CONST4S = 0x0d,
    OP_CONST8U = 0x0e,
    OP_CONST8S = 0x0f,
    OP_CONSTU = 0x10,
    OP_CONSTS = 0x11,
    OP_DUP = 0x12,
    OP_DROP = 0x13,
    OP_OVER = 0x14,
    OP_PICK = 0x15,
    OP_SWAP = 0x16,
    OP_ROT = 0x17,
    OP_ABS = 0x19,
    OP_AND = 0x1a,
    OP_DIV = 0x1b,
    OP_MINUS = 0x1c,
    OP_MOD = 0x1d,
    OP_MUL = 0x1e,
    OP_NEG = 0x1f,
    OP_NOT = 0x20,
    OP_OR = 0x21,
    OP_PLUS = 0x22,
    OP_PLUS_UCONST = 0x23,
    OP_SHL = 0x24,
    OP_SHR = 0x25,
    OP_SHRA = 0x26,
    OP_XOR = 0x27,
    OP_BRA = 0x28,
    OP_EQ = 0x29,
    OP_GE = 0x2a,
    OP_GT = 0x2b,
    OP_LE = 0x2c,
    OP_LT = 0x2d,
    OP_NE = 0x2e,
    OP_SKIP = 0x2f,
    OP_LIT0 = 0x30,
    OP_REG0 = 0x50,
    OP_BREG0 = 0x70,
    OP_REGX = 0x90,
    OP_BREGX = 0x92,
    OP_DEREF_SIZE = 0x94,
    OP_NOP = 0x96,
    OP_CALL_FRAME_CFA = 0x9c
};

enum { MAX_DEPTH = 32, MAX_STEPS = 10000 };

/* A failure of any kind is the reader's, which then ends the run. */
typedef struct {
    const usp_expression_host *host;
    usp_reader code;
    uint64_t stack[MAX_DEPTH];
    size_t depth;
} machine;

static bool is_narrow(const machine *vm) {
    return vm->host->arch->word_size == 4;
}

static void push(machine *vm, uint64_t value) {
    if (vm->depth == MAX_DEPTH)
        usp_reader_fail(&vm->code, "an expression needs a stack of more than 32 values");
    else
        vm->stack[vm->depth++] = is_narrow(vm) ? (uint32_t)value : value;
}

static uint64_t peek(machine *vm, size_t index) {
    if (index < vm->depth)
        return vm->stack[vm->depth - 1 - index];
    usp_reader_fail(&vm->code, "an expression takes a value from an empty stack");
    return 0;
}

static uint64_t pop(machine *vm) {
    uint64_t value = peek(vm, 0);
    vm->depth -= vm->depth > 0;
    return value;
}

static int64_t as_signed(const machine *vm, uint64_t value) {
    return is_narrow(vm) ? (int32_t)value : (int64_t)value;
}

static void push_register(machine *vm, uint64_t number, bool has_offset) {
    uint64_t offset = has_offset ? (uint64_t)usp_read_sleb(&vm->code) : 0, value = 0;
    if (!vm->host->get_register(vm->host->context, vm->host->arch->from_dwarf(number), &value))
        usp_reader_fail(&vm->code, "an expression needs a register that is not known");
    push(vm, value + offset);
}

static void dereference(machine *vm, unsigned size) {
    uint64_t address = pop(vm), value = 0;
    if (size == 0 || size > sizeof value)
        usp_reader_fail(&vm->code, "an expression loads more than a word");
    if (!vm->code.problem && !vm->host->load(vm->host->context, address, size, &value))
        usp_reader_fail(&vm->code, "an expression reads memory that is not readable");
    push(vm, value);
}

static uint64_t divide(machine *vm, unsigned opcode, uint64_t a, uint64_t b) {
    if (b == 0) {
        usp_reader_fail(&vm->code, "an expression divides by zero");
        return 0;
    }
    if (opcode == OP_MOD)
        return a % b;
    return as_signed(vm, b) == -1 ? 0 - a : (uint64_t)(as_signed(vm, a) / as_signed(vm, b));
}

static uint64_t combine(machine *vm, unsigned opcode) {
    uint64_t b = pop(vm), a = pop(vm);
    int64_t signed_a = as_signed(vm, a), signed_b = as_signed(vm, b);
    switch (opcode) {
    case OP_AND:
        return a & b;
    case OP_OR:
        return a | b;
    case OP_XOR:
        return a ^ b;
    case OP_PLUS:
        return a + b;
    case OP_MINUS:
        return a - b;
    case OP_MUL:
        return a * b;
    case OP_DIV:
    case OP_MOD:
        return divide(vm, opcode, a, b);
    case OP_SHL:
        return b < 64 ? a << b : 0;
    case OP_SHR:
        return b < 64 ? a >> b : 0;
    case OP_SHRA:
        return (uint64_t)(signed_a >> usp_min(b, 63));
    case OP_EQ:
        return a == b;
    case OP_NE:
        return a != b;
    case OP_GE:
        return signed_a >= signed_b;
    case OP_GT:
        return signed_a > signed_b;
    case OP_LE:
        return signed_a <= signed_b;
    default:
        return signed_a < signed_b;
    }
}

static uint64_t read_constant(usp_reader *code, unsigned opcode) {
    switch (opcode) {
    case OP_CONST1U:
        return usp_read8(code);
    case OP_CONST1S:
        return (uint64_t)(int8_t)usp_read8(code);
    case OP_CONST2U:
        return usp_read16(code);
    case OP_CONST2S:
        return (uint64_t)(int16_t)usp_read16(code);
    case OP_CONST4U:
        return usp_read32(code);
    case OP_CONST4S:
        return (uint64_t)(int32_t)usp_read32(code);
    case OP_CONSTU:
        return usp_read_uleb(code);
    case OP_CONSTS:
        return (uint64_t)usp_read_sleb(code);
    default:
        return usp_read64(code);
    }
}

/* Moves the top value down, below the `count` that follow it. */
static void bury(machine *vm, size_t count) {
    uint64_t top = peek(vm, 0);
    peek(vm, count);
    if (vm->code.problem)
        return;
    uint64_t *lowest = &vm->stack[vm->depth - 1 - count];
    memmove(lowest + 1, lowest, count * sizeof *lowest);
    *lowest = top;
}

static void execute_named(machine *vm, unsigned opcode, const uint64_t *cfa) {
    usp_reader *code = &vm->code;
    switch (opcode) {
    case OP_ADDR:
        push(vm, usp_read_word(code, vm->host->arch->word_size));
        break;
    case OP_REGX:
    case OP_BREGX:
        push_register(vm, usp_read_uleb(code), opcode == OP_BREGX);
        break;
    case OP_DEREF:
        dereference(vm, vm->host->arch->word_size);
        break;
    case OP_DEREF_SIZE:
        dereference(vm, usp_read8(code));
        break;
    case OP_DUP:
    case OP_OVER:
        push(vm, peek(vm, opcode == OP_OVER));
        break;
    case OP_PICK:
        push(vm, peek(vm, usp_read8(code)));
        break;
    case OP_DROP:
        pop(vm);
        break;
    case OP_SWAP:
    case OP_ROT:
        bury(vm, opcode == OP_SWAP ? 1 : 2);
        break;
    case OP_ABS: {
        uint64_t value = pop(vm);
        push(vm, as_signed(vm, value) < 0 ? 0 - value : value);
        break;
    }
    case OP_NEG:
        push(vm, 0 - pop(vm));
        break;
    case OP_NOT:
        push(vm, ~pop(vm));
        break;
    case OP_PLUS_UCONST: {
        uint64_t addend = usp_read_uleb(code);
        push(vm, pop(vm) + addend);
        break;
    }
    case OP_SKIP:
    case OP_BRA: {
        uint64_t distance = (uint64_t)(int16_t)usp_read16(code);
        if (opcode == OP_SKIP || pop(vm))
            usp_reader_seek(code, code->offset + distance);
        break;
    }
    case OP_CALL_FRAME_CFA:
        if (!cfa)
            usp_reader_fail(code, "the CFA is defined by itself");
        push(vm, cfa ? *cfa : 0);
        break;
    case OP_NOP:
        break;
    default:
        if (opcode >= OP_AND && opcode <= OP_NE)
            push(vm, combine(vm, opcode));
        else
            usp_reader_fail(code, "an expression has an operation that unwinding cannot use");
    }
}

const char *usp_evaluate_expression(const usp_expression_host *host, usp_span bytecode,
                                    const uint64_t *cfa, uint64_t *result) {
    machine vm = {.host = host, .code = usp_reader_at(bytecode, 0)};
    if (cfa)
        push(&vm, *cfa);
    for (unsigned steps = 0; usp_reader_left(&vm.code); steps++) {
        if (steps == MAX_STEPS)
            return "an expression runs for more than 10000 steps";
        unsigned opcode = usp_read8(&vm.code);
        if (opcode >= OP_LIT0 && opcode < OP_REG0)
            push(&vm, opcode - OP_LIT0);
        else if (opcode >= OP_REG0 && opcode < OP_REGX)
            push_register(&vm, (opcode - OP_REG0) % 32, opcode >= OP_BREG0);
        else if (opcode >= OP_CONST1U && opcode <= OP_CONSTS)
            push(&vm, read_constant(&vm.code, opcode));
        else
            execute_named(&vm, opcode, cfa);
    }
    *result = pop(&vm);
    return vm.code.problem;
}

usp_span usp_expression_bytecode(const usp_rule *rule, usp_location location) {
    usp_reader reader = usp_reader_at(rule->expressions, (uint32_t)location.offset);
    return usp_read_span(&reader, usp_read_uleb(&reader));
}

usp_location usp_simplify_expression(const usp_arch *arch, usp_span bytecode,
                                     usp_location location) {
    usp_reader code = usp_reader_at(bytecode, 0);
    unsigned opcode = usp_read8(&code);
    if (opcode < OP_BREG0 || opcode >= OP_REGX)
        return location;
    unsigned base = arch->from_dwarf(opcode - OP_BREG0);
    int64_t offset = usp_read_sleb(&code);
    bool loads = location.kind == USP_LOCATION_AT_EXPRESSION;
    if (!loads && usp_reader_left(&code) == 1 && code.span.data[code.offset] == OP_DEREF) {
        usp_reader_skip(&code, 1);
        loads = true;
    }
    if (code.problem || usp_reader_left(&code) || offset != (int32_t)offset)
        return location;
    return loads ? usp_at(base, (int32_t)offset) : usp_is(base, (int32_t)offset);
}
