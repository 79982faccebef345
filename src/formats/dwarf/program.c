/* Running an FDE's instructions up to one address. */
#include "formats/dwarf/entry.h"
#include "formats/dwarf/expression.h"

enum {
    CFA_NOP = 0x00,
    CFA_SET_LOC = 0x01,
    CFA_ADVANCE_LOC1 = 0x02,
    CFA_ADVANCE_LOC2 = 0x03,
    CFA_ADVANCE_LOC4 = 0x04,
    CFA_OFFSET_EXTENDED = 0x05,
    CFA_RESTORE_EXTENDED = 0x06,
    CFA_UNDEFINED = 0x07,
    CFA_SAME_VALUE = 0x08,
    CFA_REGISTER = 0x09,
    CFA_REMEMBER_STATE = 0x0a,
    CFA_RESTORE_STATE = 0x0b,
    CFA_DEF_CFA = 0x0c,
    CFA_DEF_CFA_REGISTER = 0x0d,
    CFA_DEF_CFA_OFFSET = 0x0e,
    CFA_DEF_CFA_EXPRESSION = 0x0f,
    CFA_EXPRESSION = 0x10,
    CFA_OFFSET_EXTENDED_SF = 0x11,
    CFA_DEF_CFA_SF = 0x12,
    CFA_DEF_CFA_OFFSET_SF = 0x13,
    CFA_VAL_OFFSET = 0x14,
    CFA_VAL_OFFSET_SF = 0x15,
    CFA_VAL_EXPRESSION = 0x16,
    CFA_MIPS_ADVANCE_LOC8 = 0x1d,
    CFA_AARCH64_SET_RA_STATE = 0x2b,
    CFA_AARCH64_NEGATE_RA_STATE_WITH_PC = 0x2c,
    CFA_AARCH64_NEGATE_RA_STATE = 0x2d,
    CFA_GNU_ARGS_SIZE = 0x2e,
    CFA_GNU_NEGATIVE_OFFSET_EXTENDED = 0x2f,
    /* These three carry an operand in their low six bits. */
    CFA_ADVANCE_LOC = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0
};

enum { MAX_REMEMBERED = 64 };

typedef enum {
    NOTHING,
    ADVANCE,
    SET_REGISTER,
    KEEP_REGISTER,
    RESTORE_REGISTER,
    SET_CFA,
    SET_CFA_BASE,
    SET_CFA_OFFSET,
    SET_CFA_EXPRESSION,
    REMEMBER,
    RECALL,
    SET_SIGNED,
    SET_UNSIGNED,
    TOGGLE_SIGNED
} action;

typedef struct {
    action action;
    unsigned target;
    usp_location location;
    uint64_t address; /* For ADVANCE. */
} instruction;

typedef struct {
    usp_reader code;
    const usp_cie *cie;
    usp_pointer_bases bases;
    uint64_t address; /* Where the current row starts. */
} decoder;

static unsigned read_register(decoder *in) {
    return in->bases.section->arch->from_dwarf(usp_read_uleb(&in->code));
}

static int32_t narrow(decoder *in, uint64_t value) {
    if ((int64_t)value != (int32_t)value)
        usp_reader_fail(&in->code, "an offset does not fit 32 bits");
    return (int32_t)value;
}

static int32_t read_factored(decoder *in, bool is_signed) {
    uint64_t value = is_signed ? (uint64_t)usp_read_sleb(&in->code) : usp_read_uleb(&in->code);
    return narrow(in, value * (uint64_t)in->cie->data_alignment);
}

static usp_location read_expression(decoder *in, usp_location_kind kind) {
    usp_location location = {.kind = (uint8_t)kind, .offset = narrow(in, in->code.offset)};
    usp_span bytecode = usp_read_span(&in->code, usp_read_uleb(&in->code));
    return usp_simplify_expression(in->bases.section->arch, bytecode, location);
}

static instruction advance_by(const decoder *in, uint64_t delta) {
    return (instruction){ADVANCE, .address = in->address + delta * in->cie->code_alignment};
}

/* The instructions that name a register and then say where it is. */
static instruction decode_register_rule(decoder *in, unsigned opcode) {
    instruction out = {SET_REGISTER, .target = read_register(in)};
    switch (opcode) {
    case CFA_OFFSET_EXTENDED:
    case CFA_OFFSET_EXTENDED_SF:
        out.location = usp_at(USP_CFA, read_factored(in, opcode == CFA_OFFSET_EXTENDED_SF));
        break;
    case CFA_GNU_NEGATIVE_OFFSET_EXTENDED:
        out.location = usp_at(USP_CFA, narrow(in, 0 - (uint64_t)read_factored(in, false)));
        break;
    case CFA_VAL_OFFSET:
    case CFA_VAL_OFFSET_SF:
        out.location = usp_is(USP_CFA, read_factored(in, opcode == CFA_VAL_OFFSET_SF));
        break;
    case CFA_REGISTER:
        out.location = usp_is(read_register(in), 0);
        break;
    case CFA_EXPRESSION:
        out.location = read_expression(in, USP_LOCATION_AT_EXPRESSION);
        break;
    case CFA_VAL_EXPRESSION:
        out.location = read_expression(in, USP_LOCATION_IS_EXPRESSION);
        break;
    case CFA_SAME_VALUE:
        out.action = KEEP_REGISTER;
        break;
    case CFA_RESTORE_EXTENDED:
        out.action = RESTORE_REGISTER;
        break;
    case CFA_UNDEFINED:
        break;
    default:
        usp_reader_fail(&in->code, "a CFA instruction is unknown");
    }
    return out;
}

static USP_ALWAYS_INLINE instruction decode(decoder *in) {
    usp_reader *code = &in->code;
    const usp_arch *arch = in->bases.section->arch;
    unsigned opcode = usp_read8(code), operand = opcode & 0x3f;
    switch (opcode & 0xc0) {
    case CFA_ADVANCE_LOC:
        return advance_by(in, operand);
    case CFA_OFFSET:
        return (instruction){SET_REGISTER, arch->from_dwarf(operand),
                             .location = usp_at(USP_CFA, read_factored(in, false))};
    case CFA_RESTORE:
        return (instruction){RESTORE_REGISTER, .target = arch->from_dwarf(operand)};
    default:
        break;
    }
    switch (opcode) {
    case CFA_DEF_CFA_OFFSET:
        return (instruction){SET_CFA_OFFSET, .location.offset = narrow(in, usp_read_uleb(code))};
    case CFA_DEF_CFA_OFFSET_SF:
        return (instruction){SET_CFA_OFFSET, .location.offset = read_factored(in, true)};
    case CFA_DEF_CFA_REGISTER:
        return (instruction){SET_CFA_BASE, .location = usp_is(read_register(in), 0)};
    case CFA_DEF_CFA:
    case CFA_DEF_CFA_SF: {
        unsigned base = read_register(in);
        int32_t offset =
            opcode == CFA_DEF_CFA ? narrow(in, usp_read_uleb(code)) : read_factored(in, true);
        return (instruction){SET_CFA, .location = usp_is(base, offset)};
    }
    case CFA_DEF_CFA_EXPRESSION:
        return (instruction){SET_CFA_EXPRESSION,
                             .location = read_expression(in, USP_LOCATION_IS_EXPRESSION)};
    case CFA_ADVANCE_LOC1:
        return advance_by(in, usp_read8(code));
    case CFA_ADVANCE_LOC2:
        return advance_by(in, usp_read16(code));
    case CFA_ADVANCE_LOC4:
        return advance_by(in, usp_read32(code));
    case CFA_MIPS_ADVANCE_LOC8:
        return advance_by(in, usp_read64(code));
    case CFA_SET_LOC:
        return (instruction){
            ADVANCE, .address = usp_cfi_read_pointer(code, in->cie->pointer_encoding, &in->bases)};
    case CFA_REMEMBER_STATE:
        return (instruction){.action = REMEMBER};
    case CFA_RESTORE_STATE:
        return (instruction){.action = RECALL};
    case CFA_AARCH64_NEGATE_RA_STATE:
    case CFA_AARCH64_NEGATE_RA_STATE_WITH_PC:
        return (instruction){.action = arch->link == USP_NO_REGISTER ? NOTHING : TOGGLE_SIGNED};
    case CFA_AARCH64_SET_RA_STATE: {
        bool is_signed = usp_read_uleb(code) != 0;
        usp_read_sleb(code); /* Where it was signed, which stripping does not need. */
        return (instruction){.action = is_signed ? SET_SIGNED : SET_UNSIGNED};
    }
    case CFA_GNU_ARGS_SIZE:
        usp_read_uleb(code);
        return (instruction){.action = NOTHING};
    case CFA_NOP:
        return (instruction){.action = NOTHING};
    default:
        return decode_register_rule(in, opcode);
    }
}

/* Whatever lies between remember_state and its restore_state has no effect afterwards. So instead
 * of keeping a stack of rules, which would not fit a signal stack, skip the block if it closes by
 * `target`. If it does not, its restore_state is never reached. */
static bool skip_closed_block(decoder *in, uint64_t target, uint64_t *work) {
    decoder ahead = *in;
    for (size_t depth = 1; usp_reader_left(&ahead.code);) {
        instruction next = decode(&ahead);
        if (next.action == ADVANCE && next.address > target)
            break;
        if (next.action == ADVANCE)
            ahead.address = next.address;
        depth += next.action == REMEMBER;
        if (next.action == RECALL && --depth == 0) {
            *in = ahead;
            return true;
        }
    }
    *work += ahead.code.offset - in->code.offset;
    return false;
}

typedef struct {
    usp_rule *rule;

    /* Assembly returns from an expression with def_cfa_register, and expects the old offset. */
    usp_location plain_cfa;
    bool cfa_is_plain;
    unsigned open_blocks;
    size_t next_offset; /* Of the instruction that starts the next row. */
    uint64_t *work;     /* As in usp_answer. */
} row;

/* Reads the CIE's few instructions again, since a copy of its rule would cost too much stack. */
static USP_NOINLINE void restore_register(const decoder *in, unsigned target, usp_rule *rule) {
    enum { LONGEST_CIE = 256 };
    decoder cie = *in;
    cie.code = in->cie->instructions;
    usp_rule_unset(rule, target);
    for (unsigned count = 0; usp_reader_left(&cie.code) && count < LONGEST_CIE; count++) {
        instruction next = decode(&cie);
        if (next.action == SET_REGISTER && next.target == target)
            usp_rule_set(rule, target, next.location);
        if (next.action == KEEP_REGISTER && next.target == target)
            usp_rule_unset(rule, target);
    }
}

/* Returns where the next row starts, or UINT64_MAX. */
static USP_HOT uint64_t run(decoder *in, uint64_t target, row *state) {
    usp_rule *rule = state->rule;
    while (usp_reader_left(&in->code)) {
        state->next_offset = in->code.offset;
        instruction next = decode(in);
        switch (next.action) {
        case NOTHING:
            break;
        case ADVANCE:
            if (next.address > target)
                return next.address;
            in->address = next.address;
            break;
        case SET_REGISTER:
            usp_rule_set(rule, next.target, next.location);
            break;
        case KEEP_REGISTER:
            usp_rule_unset(rule, next.target);
            break;
        case RESTORE_REGISTER:
            restore_register(in, next.target, rule);
            *state->work += usp_reader_left(&in->cie->instructions);
            break;
        case SET_CFA_BASE:
            next.location.offset = state->plain_cfa.offset;
            USP_FALLTHROUGH;
        case SET_CFA:
            rule->cfa = state->plain_cfa = next.location;
            state->cfa_is_plain = true;
            break;
        case SET_CFA_OFFSET:
            state->plain_cfa.offset = next.location.offset;
            if (state->cfa_is_plain)
                rule->cfa = state->plain_cfa;
            break;
        case SET_CFA_EXPRESSION:
            rule->cfa = next.location;
            state->cfa_is_plain = false;
            break;
        case REMEMBER:
            if (!skip_closed_block(in, target, state->work) &&
                ++state->open_blocks > MAX_REMEMBERED)
                usp_reader_fail(&in->code, "more than 64 states are remembered at once");
            break;
        case RECALL:
            usp_reader_fail(&in->code, "a state is restored that was never remembered");
            break;
        case SET_SIGNED:
            rule->flags |= USP_RULE_SIGNED_RETURN;
            break;
        case SET_UNSIGNED:
            rule->flags &= (uint8_t)~USP_RULE_SIGNED_RETURN;
            break;
        case TOGGLE_SIGNED:
            rule->flags ^= USP_RULE_SIGNED_RETURN;
            break;
        }
    }
    return UINT64_MAX;
}

typedef struct {
    row state;
    uint64_t address;
    usp_rule rule;
} place;

_Static_assert(sizeof(place) <= sizeof((usp_bookmark *)0)->state, "a place fits a bookmark");

static USP_NOINLINE void mark_place(usp_bookmark *mark, const uint8_t *entry, uint64_t target,
                                    const decoder *in, const row *state) {
    usp_bookmark_set(mark, entry, target, &(place){*state, in->address, *state->rule},
                     sizeof(place));
}

static USP_NOINLINE void resume(const usp_bookmark *mark, decoder *in, row *state) {
    place marked;
    memcpy(&marked, mark->state, sizeof marked);
    *state->rule = marked.rule;
    state->plain_cfa = marked.state.plain_cfa;
    state->cfa_is_plain = marked.state.cfa_is_plain;
    in->address = marked.address;
    in->code.offset = marked.state.next_offset;
}

/* Turns the CIE's return column into our convention. Returns what is wrong, or NULL. */
static const char *settle_return_address(const usp_arch *arch, const usp_cie *cie, usp_rule *rule) {
    unsigned column = arch->from_dwarf(cie->return_column);
    const usp_location *location = usp_rule_find(rule, column);
    if (location && location->kind == USP_LOCATION_UNDEFINED) {
        rule->flags |= USP_RULE_OUTERMOST;
        return NULL;
    }
    if (rule->cfa.kind == USP_LOCATION_UNDEFINED)
        return "the CFA is never defined";
    if (column == USP_NO_REGISTER || (column == arch->pc && !location))
        return "the return address is never located";
    if (column != arch->pc && column != arch->link)
        usp_rule_set(rule, arch->pc, location ? *location : usp_is(column, 0));
    return NULL;
}

USP_HOT usp_lookup usp_cfi_rule_in_fde(const usp_cfi_section *section, const usp_image *image,
                                       uint64_t offset, usp_query query, usp_answer *answer) {
    usp_fde fde;
    fde.cie.is_valid = false;
    answer->problem_offset = offset;
    if (usp_cfi_read_record(section, image, &offset, &fde) != USP_RECORD_FDE) {
        const char *problem = fde.instructions.problem;
        answer->problem = problem ? problem : "the index points to something that is not an FDE";
        return USP_LOOKUP_DAMAGED;
    }
    uint64_t target = usp_query_address(query);
    if (!usp_range_holds(fde.range, target))
        return USP_LOOKUP_NONE;
    answer->function = fde.range;

    usp_rule *rule = &answer->rule;
    usp_rule_init(rule, (usp_location){0});
    rule->flags = fde.cie.is_signal_frame ? USP_RULE_SIGNAL_FRAME : 0;
    rule->expressions = section->bytes;
    row state = {.rule = rule, .cfa_is_plain = true, .work = &answer->work};
    decoder in = {.code = fde.cie.instructions,
                  .cie = &fde.cie,
                  .bases = {section, image, fde.range.start, fde.cie.address_size},
                  .address = fde.range.start};
    uint64_t row_end = run(&in, target, &state);
    if (!in.code.problem && row_end == UINT64_MAX) {
        const uint8_t *entry = section->bytes.data + fde.instructions.offset;
        in.code = fde.instructions;
        state.open_blocks = 0;
        if (usp_bookmark_serves(answer->bookmark, entry, target))
            resume(answer->bookmark, &in, &state);
        size_t first_offset = in.code.offset;
        row_end = run(&in, target, &state);
        answer->work += in.code.offset - first_offset;
        /* A block that is open here may be closed by a later address, and must then be skipped. */
        if (answer->bookmark && !state.open_blocks && !in.code.problem && row_end != UINT64_MAX)
            mark_place(answer->bookmark, entry, target, &in, &state);
    }
    answer->row_start = usp_max(in.address, fde.range.start);
    answer->row_end = usp_min(row_end, fde.range.end);
    answer->problem =
        in.code.problem ? in.code.problem : settle_return_address(section->arch, &fde.cie, rule);
    if (in.code.problem)
        answer->problem_offset = in.code.offset;
    return answer->problem ? USP_LOOKUP_DAMAGED : USP_LOOKUP_FOUND;
}
