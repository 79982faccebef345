/* arm64 .pdata, packed or with .xdata. Each code stands for one instruction of a prologue or an
 * epilogue, so the position in one says how many codes to skip, and no machine code is read. */
#include "formats/pe/pdata.h"

enum { ENTRY_SIZE = 8, FULL = 0, PACKED = 1, PACKED_FRAGMENT = 2 };
enum { X19 = 19, X28 = 28, FP = USP_ARM64_FP, LR = USP_ARM64_LR, SP = USP_ARM64_SP };
enum { V0 = 64, V8 = V0 + 8, V15 = V0 + 15, NONE = 0xff }; /* In a step, beside x0 to x30. */

typedef enum {
    SAVE, /* Stores up to two registers, having moved sp down by `pop`. Also allocs and nops. */
    SAVE_NEXT,
    SET_FP,
    SIGN,
    END,
    END_CHAINED,
    MACHINE_FRAME, /* From here on, the codes stand for no instruction. */
    CONTEXT,
    X64_CONTEXT,
    EXACT_RETURN,
    UNSUPPORTED
} step_kind;

typedef struct {
    uint8_t kind, first, second, width;
    uint32_t offset, pop;
} step;

static step plain(step_kind kind, uint32_t offset, uint32_t pop) {
    return (step){(uint8_t)kind, NONE, NONE, 8, offset, pop};
}

static step save(unsigned first, unsigned second, uint32_t offset, uint32_t pop) {
    return (step){SAVE, (uint8_t)first, (uint8_t)second, 8, offset, pop};
}

static step save_pair(unsigned first, uint32_t offset, uint32_t pop) {
    return save(first, first + 1, offset, pop);
}

/* 11100111 0pxrrrrr kkoooooo */
static step decode_save_any(usp_reader *codes) {
    unsigned which = usp_read8(codes), where = usp_read8(codes), kind = where >> 6;
    bool is_pair = which & 0x40, moves_sp = which & 0x20;
    if (kind == 3) /* An SVE register. */
        return plain(SAVE, 0, 0);
    unsigned first = (kind ? V0 : 0) + (which & 31), units = where & 63;
    step result = save(first, is_pair ? first + 1 : NONE,
                       moves_sp ? 0 : units * (is_pair || kind == 2 ? 16 : 8),
                       moves_sp ? 16 * (units + 1) : 0);
    result.width = kind == 2 ? 16 : 8;
    return result;
}

static step decode_two_bytes(unsigned code) {
    uint32_t offset = 8 * (code & 63), short_pop = 8 * (code & 31) + 8;
    unsigned x = X19 + ((code >> 6) & 15), d = V8 + ((code >> 6) & 7);
    if (code < 0xc800) /* alloc_m */
        return plain(SAVE, 0, 16 * (code & 0x7ff));
    if (code < 0xcc00) /* save_regp */
        return save_pair(x, offset, 0);
    if (code < 0xd000) /* save_regp_x */
        return save_pair(x, 0, offset + 8);
    if (code < 0xd400) /* save_reg */
        return save(x, NONE, offset, 0);
    if (code < 0xd600) /* save_reg_x */
        return save(X19 + ((code >> 5) & 15), NONE, 0, short_pop);
    if (code < 0xd800) /* save_lrpair */
        return save(X19 + 2 * ((code >> 6) & 7), LR, offset, 0);
    if (code < 0xda00) /* save_fregp */
        return save_pair(d, offset, 0);
    if (code < 0xdc00) /* save_fregp_x */
        return save_pair(d, 0, offset + 8);
    if (code < 0xde00) /* save_freg */
        return save(d, NONE, offset, 0);
    if (code < 0xdf00) /* save_freg_x */
        return save(V8 + ((code >> 5) & 7), NONE, 0, short_pop);
    return plain(UNSUPPORTED, 0, 0); /* alloc_z */
}

static step decode(usp_reader *codes) {
    if (!usp_reader_left(codes))
        return plain(END, 0, 0);
    unsigned code = usp_read8(codes);
    if (code < 0x20) /* alloc_s */
        return plain(SAVE, 0, 16 * code);
    if (code < 0x40) /* save_r19r20_x */
        return save_pair(X19, 0, 8 * (code & 31));
    if (code < 0x80) /* save_fplr */
        return save_pair(FP, 8 * (code & 63), 0);
    if (code < 0xc0) /* save_fplr_x */
        return save_pair(FP, 0, 8 * (code & 63) + 8);
    if (code < 0xe0)
        return decode_two_bytes(code << 8 | usp_read8(codes));
    switch (code) {
    case 0xe0: { /* alloc_l */
        uint32_t units = 0;
        for (unsigned i = 0; i < 3; i++)
            units = units << 8 | usp_read8(codes);
        return plain(SAVE, 0, 16 * units);
    }
    case 0xe1:
        return plain(SET_FP, 0, 0);
    case 0xe2:
        return plain(SET_FP, 8U * usp_read8(codes), 0);
    case 0xe3:
        return plain(SAVE, 0, 0);
    case 0xe4:
        return plain(END, 0, 0);
    case 0xe5:
        return plain(END_CHAINED, 0, 0);
    case 0xe6:
        return plain(SAVE_NEXT, 0, 0);
    case 0xe7:
        return decode_save_any(codes);
    case 0xe9:
        return plain(MACHINE_FRAME, 0, 0);
    case 0xea:
        return plain(CONTEXT, 0, 0);
    case 0xeb:
        return plain(X64_CONTEXT, 0, 0);
    case 0xec:
        return plain(EXACT_RETURN, 0, 0);
    case 0xfc:
        return plain(SIGN, 0, 0);
    default:
        return plain(UNSUPPORTED, 0, 0);
    }
}

static void restore(usp_rule *rule, unsigned saved, uint32_t offset) {
    if (saved <= LR)
        usp_rule_set(rule, saved, usp_slot(rule->cfa, offset));
    else if (saved >= V8 && saved <= V15)
        usp_rule_set(rule, USP_ARM64_D8 + saved - V8, usp_slot(rule->cfa, offset));
}

static void restore_interrupted(usp_rule *rule, uint32_t sp_offset, uint32_t pc_offset) {
    usp_rule_set(rule, SP, usp_slot(rule->cfa, sp_offset));
    usp_rule_set(rule, USP_ARM64_PC, usp_slot(rule->cfa, pc_offset));
    rule->flags |= USP_RULE_SIGNAL_FRAME;
}

/* ARM64EC code keeps its registers in the places of the x86-64 ones that they stand for. */
static void restore_x64_context(usp_rule *rule) {
    enum { RAX_AT = 0x78, RSP_AT = 0x98, RIP_AT = 0xf8, MM0_AT = 0x120 };
    static const uint8_t from_rax[] = {8, 0, 1, 27, NONE, FP, 25, 26, 2, 3, 4, 5, 19, 20, 21, 22};
    for (unsigned i = 0; i < USP_COUNT(from_rax); i++)
        restore(rule, from_rax[i], RAX_AT + 8 * i);
    restore(rule, LR, MM0_AT);
    restore_interrupted(rule, RSP_AT, RIP_AT);
}

/* `more_pairs` follow the step's own, as each save_next before it asked. */
static void undo(usp_rule *rule, step code, unsigned more_pairs) {
    switch (code.kind) {
    case SAVE:
        restore(rule, code.first, code.offset);
        restore(rule, code.second, code.offset + code.width);
        for (unsigned i = 2, last = code.second; i < 2 + 2 * more_pairs; i++) {
            last = last == X28 ? V8 : last + 1;
            restore(rule, last, code.offset + i * code.width);
        }
        rule->cfa = usp_moved(rule->cfa, code.pop);
        break;
    case SET_FP:
        rule->cfa = usp_is(FP, -(int32_t)code.offset);
        break;
    case SIGN:
        rule->flags |= USP_RULE_SIGNED_RETURN;
        break;
    case MACHINE_FRAME:
        restore_interrupted(rule, 0, 8);
        break;
    case CONTEXT:
        for (unsigned x = 0; x <= LR; x++)
            restore(rule, x, 8 + 8 * x);
        for (unsigned v = V8; v <= V15; v++)
            restore(rule, v, 0x110 + 16 * (v - V0));
        restore_interrupted(rule, 0x100, 0x108);
        break;
    case X64_CONTEXT:
        restore_x64_context(rule);
        break;
    case EXACT_RETURN: /* As in __security_pop_cookie, which does part of its caller's epilogue. */
        rule->flags |= USP_RULE_SIGNAL_FRAME;
        break;
    default:
        break;
    }
}

/* The instructions of a prologue, or of an epilogue before its return. */
static uint32_t count_instructions(usp_span codes) {
    usp_reader reader = {.span = codes};
    uint32_t count = 0;
    for (step code; (code = decode(&reader)).kind != END && code.kind != END_CHAINED;)
        count += code.kind < END || code.kind == UNSUPPORTED;
    return count;
}

static const char *undo_codes(usp_rule *rule, usp_span codes, uint32_t skip) {
    usp_reader reader = {.span = codes};
    unsigned more_pairs = 0;
    for (step code; (code = decode(&reader)).kind != END;) {
        if (skip && (code.kind < END || code.kind == UNSUPPORTED)) {
            skip--;
        } else if (code.kind == UNSUPPORTED) {
            return "an unwind code is unknown, or is for SVE or the kernel";
        } else if (code.kind == SAVE_NEXT) {
            more_pairs++;
        } else {
            undo(rule, code, more_pairs);
            more_pairs = 0;
        }
    }
    return reader.problem;
}

/* Positions and lengths are in instructions. */
static usp_lookup undo_full(const usp_function_table *table, const usp_image *image, uint32_t rva,
                            uint32_t position, usp_answer *answer) {
    usp_reader reader = {.span = usp_image_bytes(image, table->base + rva, 8)};
    uint32_t header = usp_read32(&reader), length = header & 0x3ffff;
    uint32_t scope_count = (header >> 22) & 31, code_words = header >> 27;
    if (!scope_count && !code_words) {
        scope_count = usp_read16(&reader);
        code_words = usp_read16(&reader) & 0xff;
    }
    /* With one epilogue at the very end, the count is the index of its codes instead. */
    bool ends_in_epilogue = (header >> 21) & 1;
    uint64_t scopes_size = ends_in_epilogue ? 0 : 4 * (uint64_t)scope_count;
    uint64_t codes_size = 4 * (uint64_t)code_words;
    reader.span =
        usp_image_bytes(image, table->base + rva, reader.offset + scopes_size + codes_size);
    usp_reader_seek(&reader, reader.offset);
    usp_span scopes = usp_read_span(&reader, scopes_size);
    usp_span codes = usp_read_span(&reader, codes_size);
    if (reader.problem)
        return usp_pdata_cut(table, image, rva, answer);
    if ((header >> 18) & 3)
        return usp_pdata_damaged(answer, ".xdata has an unknown version", rva);

    answer->work += scopes.size;
    usp_span epilogue = {0};
    uint32_t start = 0;
    if (ends_in_epilogue) {
        epilogue = usp_span_from(codes, scope_count);
        start = length - 1 - count_instructions(epilogue);
    }
    for (size_t at = 0; at < scopes.size; at += 4) {
        uint32_t scope = usp_load32(scopes.data + at);
        if ((scope & 0x3ffff) <= position && (scope & 0x3ffff) >= start) {
            start = scope & 0x3ffff;
            epilogue = usp_span_from(codes, scope >> 22);
        }
    }
    uint32_t prologue = count_instructions(codes);
    const char *problem;
    if (position < prologue)
        problem = undo_codes(&answer->rule, codes, prologue - position);
    else if (epilogue.size && position - start <= count_instructions(epilogue))
        problem = undo_codes(&answer->rule, epilogue, position - start);
    else
        problem = undo_codes(&answer->rule, codes, 0);
    return problem ? usp_pdata_damaged(answer, problem, rva) : USP_LOOKUP_FOUND;
}

/* The canonical prologue that a packed entry stands for, in the order of its instructions. */
typedef struct {
    step steps[24];
    uint32_t count;
    uint32_t offset;    /* Of the next slot in the save area. */
    uint32_t unclaimed; /* The save area's size, until a first store has moved sp. */
} prologue;

static void add_store(prologue *list, unsigned first, unsigned second) {
    list->steps[list->count++] = save(first, second, list->offset, list->unclaimed);
    list->offset += second == NONE ? 8 : 16;
    list->unclaimed = 0;
}

static void add_locals(prologue *list, uint32_t size, bool has_frame_record) {
    enum { LARGEST_PUSH = 512, LARGEST_SUB = 4080 };
    uint32_t pushed = has_frame_record && size <= LARGEST_PUSH ? size : 0;
    if (size > LARGEST_SUB) {
        list->steps[list->count++] = plain(SAVE, 0, LARGEST_SUB);
        size -= LARGEST_SUB;
    }
    if (size > pushed)
        list->steps[list->count++] = plain(SAVE, 0, size);
    if (has_frame_record) {
        list->steps[list->count++] = save_pair(FP, 0, pushed);
        list->steps[list->count++] = plain(SET_FP, 0, 0);
    }
}

static bool expand_packed(uint32_t word, prologue *list) {
    enum { SAVES_LR = 1, SIGNS = 2 };
    unsigned floats = (word >> 13) & 7, integers = (word >> 16) & 15, chain = (word >> 21) & 3;
    unsigned homed = (word >> 20) & 1 ? 8 : 0;
    floats += floats != 0;
    uint32_t saved = (uint32_t)usp_align_up(integers + (chain == SAVES_LR) + floats + homed, 2) * 8;
    uint32_t frame_size = 16 * (word >> 23);
    if (integers > 10 || saved > frame_size)
        return false;
    *list = (prologue){.unclaimed = saved};
    if (chain == SIGNS)
        list->steps[list->count++] = plain(SIGN, 0, 0);
    if (integers == 1 && chain == SAVES_LR) { /* No code stores x19 and lr while moving sp. */
        list->steps[list->count++] = plain(SAVE, 0, saved);
        list->unclaimed = 0;
    }
    for (unsigned i = 0; i < integers; i += 2)
        add_store(list, X19 + i, i + 1 < integers ? X19 + i + 1 : chain == SAVES_LR ? LR : NONE);
    if (chain == SAVES_LR && integers % 2 == 0)
        add_store(list, LR, NONE);
    for (unsigned i = 0; i < floats; i += 2)
        add_store(list, V8 + i, i + 1 < floats ? V8 + i + 1 : NONE);
    for (unsigned i = 0; i < homed; i += 2)
        add_store(list, NONE, NONE);
    add_locals(list, frame_size - saved, chain >= SIGNS);
    return true;
}

static bool is_in_epilogue(step code) {
    bool homes_arguments = code.kind == SAVE && code.first == NONE && !code.pop;
    return code.kind != SET_FP && !homes_arguments;
}

static bool undo_packed(uint32_t word, uint32_t position, usp_rule *rule) {
    prologue list;
    if (!expand_packed(word, &list))
        return false;
    uint32_t in_effect = list.count, before_return = ((word >> 2) & 0x7ff) - 1 - position;
    if ((word & 3) == PACKED && position < list.count) {
        in_effect = position;
    } else if ((word & 3) == PACKED) {
        /* The epilogue mirrors the prologue, so what is left of it undoes the first steps. */
        uint32_t mirrored = 0;
        for (uint32_t i = 0; i < list.count; i++)
            mirrored += is_in_epilogue(list.steps[i]);
        if (before_return <= mirrored)
            for (in_effect = 0; before_return; in_effect++)
                before_return -= is_in_epilogue(list.steps[in_effect]);
    }
    while (in_effect--)
        undo(rule, list.steps[in_effect], 0);
    return true;
}

/* Empty if the length is in .xdata that cannot be read. */
static usp_range range_of(const usp_function_table *table, const usp_image *image, size_t index) {
    const uint8_t *entry = table->entries.data + index * ENTRY_SIZE;
    uint32_t word = usp_load32(entry + 4), length = (word >> 2) & 0x7ff;
    if ((word & 3) == FULL) {
        usp_reader reader = {.span = usp_image_bytes(image, table->base + word, 4)};
        length = usp_read32(&reader) & 0x3ffff;
    }
    uint64_t start = table->base + usp_load32(entry);
    return (usp_range){start, start + 4 * (uint64_t)length};
}

static usp_lookup find_rule(const void *data, const usp_image *image, usp_query query,
                            usp_answer *answer) {
    const usp_function_table *table = data;
    uint64_t address = usp_query_address(query);
    size_t rank = usp_pdata_rank(table, ENTRY_SIZE, address);
    if (!rank)
        return usp_pdata_miss(table, image, query, answer);
    const uint8_t *entry = table->entries.data + (rank - 1) * ENTRY_SIZE;
    uint32_t word = usp_load32(entry + 4);
    if ((word & 3) == FULL && usp_image_bytes(image, table->base + word, 4).size < 4)
        return usp_pdata_cut(table, image, word, answer);
    answer->function = range_of(table, image, rank - 1);
    if (!usp_range_holds(answer->function, address))
        return usp_pdata_miss(table, image, query, answer);

    uint32_t position = (uint32_t)(address - answer->function.start) / 4;
    answer->row_end = answer->function.start + 4 * (uint64_t)position + 4;
    usp_rule_init(&answer->rule, usp_is(SP, 0));
    usp_lookup result = USP_LOOKUP_FOUND;
    if ((word & 3) == FULL)
        result = undo_full(table, image, word, position, answer);
    else if ((word & 3) > PACKED_FRAGMENT || !undo_packed(word, position, &answer->rule))
        result = usp_pdata_damaged(answer, "a packed entry is invalid", usp_load32(entry));
    usp_pdata_finish(&answer->rule);
    return result;
}

static bool next_function(const void *data, const usp_image *image, uint64_t address,
                          usp_range *function) {
    const usp_function_table *table = data;
    size_t rank = usp_pdata_rank(table, ENTRY_SIZE, address);
    for (size_t i = rank ? rank - 1 : 0; i < table->entries.size / ENTRY_SIZE; i++) {
        *function = range_of(table, image, i);
        if (function->end > address && function->end > function->start)
            return true;
    }
    return false;
}

const usp_front_end usp_pdata_arm64 = {".pdata", find_rule, next_function};
