/* x86-64 .pdata and UNWIND_INFO. The codes describe only the prologue, so an epilogue has to be
 * recognised from its instructions. */
#include "formats/pe/pdata.h"
#include "formats/pe/unwind_v3.h"

enum {
    PUSH_NONVOL = 0,
    ALLOC_LARGE = 1,
    ALLOC_SMALL = 2,
    SET_FPREG = 3,
    SAVE_NONVOL = 4,
    SAVE_NONVOL_FAR = 5,
    EPILOG = 6, /* In version 1, this and the next saved half of an xmm register. */
    SPARE = 7,
    SAVE_XMM128 = 8,
    SAVE_XMM128_FAR = 9,
    PUSH_MACHFRAME = 10
};

enum { ENTRY_SIZE = 12, INDIRECT = 1, CHAINED = 4, MAX_CHAIN = 32, MAX_EPILOGUE_STEPS = 24 };
enum { RSP = USP_X86_64_RSP, RIP = USP_X86_64_RIP };

typedef struct {
    uint32_t begin, end, info;
} entry;

typedef struct {
    entry function;
    unsigned version, prologue_size, frame_register, frame_offset;
    usp_span codes;
    usp_unwind_v3 v3;      /* For that version, instead of the codes. */
    const uint8_t *parent; /* The entry that this one is chained to, or NULL. */
} unwind_info;

typedef struct {
    unsigned offset; /* Of the end of its instruction. */
    unsigned operation, detail;
    uint32_t operand;
} unwind_code;

typedef struct {
    const usp_function_table *table;
    const usp_image *image;
    usp_answer *answer;
} decoder;

static entry entry_from(const uint8_t *bytes) {
    return (entry){usp_load32(bytes), usp_load32(bytes + 4), usp_load32(bytes + 8)};
}

static bool find_entry(const usp_function_table *table, uint64_t address, entry *found) {
    size_t rank = usp_pdata_rank(table, ENTRY_SIZE, address);
    /* LLVM nests a chained entry inside its parent's range, so look a little further back. */
    for (size_t i = rank; i > 0 && rank - i < 8; i--) {
        *found = entry_from(table->entries.data + (i - 1) * ENTRY_SIZE);
        if (address - table->base < found->end)
            return true;
    }
    return false;
}

static usp_lookup read_info(const decoder *in, entry function, unwind_info *info) {
    for (unsigned depth = 0; function.info & INDIRECT; depth++) {
        uint32_t rva = function.info - INDIRECT;
        usp_span bytes = usp_image_bytes(in->image, in->table->base + rva,
                                         usp_function_entry_size(USP_CPU_X86_64));
        if (depth == MAX_CHAIN)
            return usp_pdata_damaged(in->answer, "indirect entries form a loop", rva);
        if (bytes.size < ENTRY_SIZE)
            return usp_pdata_cut(in->table, in->image, rva, in->answer);
        function = entry_from(bytes.data);
    }
    enum { LARGEST_INFO = 4 + 2 * 256 + 12 }; /* The header, the codes and a chained entry. */
    usp_reader reader = {
        .span = usp_image_bytes(in->image, in->table->base + function.info, LARGEST_INFO)};
    uint32_t header = usp_read32(&reader), count = (header >> 16) & 0xff;
    *info = (unwind_info){.function = function,
                          .version = header & 7,
                          .prologue_size = (header >> 8) & 0xff,
                          .frame_register = (header >> 24) & 15,
                          .frame_offset = 16 * (header >> 28),
                          .codes = usp_read_span(&reader, 2 * (uint64_t)count)};
    if ((header >> 3) & CHAINED) {
        usp_reader_skip(&reader, count % 2 ? 2 : 0);
        info->parent = usp_read_span(&reader, ENTRY_SIZE).data;
    }
    if (reader.problem)
        return usp_pdata_cut(in->table, in->image, function.info, in->answer);
    if (info->version == 3)
        *info = (unwind_info){function, 3, .parent = info->parent,
                              .v3 = {header, info->codes, function.end - function.begin}};
    if (!info->version || info->version > 3)
        return usp_pdata_damaged(in->answer, "UNWIND_INFO has an unknown version", function.info);
    return USP_LOOKUP_FOUND;
}

static bool next_code(usp_reader *codes, unsigned version, unwind_code *code) {
    if (!usp_reader_left(codes))
        return false;
    unsigned slot = usp_read16(codes);
    *code = (unwind_code){slot & 0xff, (slot >> 8) & 15, slot >> 12, 0};
    switch (code->operation) {
    case ALLOC_SMALL:
        code->operand = 8 * code->detail + 8;
        break;
    case ALLOC_LARGE:
        code->operand = code->detail ? usp_read32(codes) : 8U * usp_read16(codes);
        break;
    case SAVE_NONVOL:
        code->operand = 8U * usp_read16(codes);
        break;
    case SAVE_XMM128:
        code->operand = 16U * usp_read16(codes);
        break;
    case SAVE_NONVOL_FAR:
    case SAVE_XMM128_FAR:
    case SPARE:
        code->operand = usp_read32(codes);
        break;
    case EPILOG:
        usp_reader_skip(codes, version == 1 ? 2 : 0);
        break;
    default:
        if (code->operation > PUSH_MACHFRAME)
            usp_reader_fail(codes, "an unwind code is unknown");
    }
    return !codes->problem;
}

/* How far the prologue has run at `rva`: a code counts if its offset is at most this. */
static unsigned prologue_progress(const unwind_info *info, uint32_t rva) {
    uint32_t offset = rva - info->function.begin;
    return offset < info->prologue_size ? offset : UINT8_MAX;
}

static void finish(usp_rule *rule) {
    if (!(rule->flags & USP_RULE_SIGNAL_FRAME))
        usp_x64_pop(rule, RIP);
    usp_pdata_finish(rule);
}

static usp_location frame_base(const unwind_info *info) {
    return usp_is(usp_x64_register(info->frame_register), -(int32_t)info->frame_offset);
}

/* What the offsets of saved registers count from: rsp as the prologue left it. */
static usp_location establisher_frame(const unwind_info *info, unsigned progress) {
    usp_reader codes = {.span = info->codes};
    for (unwind_code code; next_code(&codes, info->version, &code);)
        if (code.operation == SET_FPREG && code.offset > progress)
            return usp_is(RSP, 0);
    return info->frame_register ? frame_base(info) : usp_is(RSP, 0);
}

static void undo(usp_rule *rule, const unwind_info *info, unwind_code code, usp_location frame) {
    switch (code.operation) {
    case PUSH_NONVOL:
        usp_x64_pop(rule, usp_x64_register(code.detail));
        break;
    case ALLOC_SMALL:
    case ALLOC_LARGE:
        rule->cfa = usp_moved(rule->cfa, code.operand);
        break;
    case SET_FPREG:
        rule->cfa = frame_base(info);
        break;
    case SAVE_NONVOL:
    case SAVE_NONVOL_FAR:
        usp_rule_set(rule, usp_x64_register(code.detail), usp_slot(frame, code.operand));
        break;
    case SAVE_XMM128:
    case SAVE_XMM128_FAR:
        usp_x64_restore_vector(rule, code.detail, usp_slot(frame, code.operand));
        break;
    case PUSH_MACHFRAME:
        usp_x64_pop_machine_frame(rule, code.detail);
        break;
    default:
        break;
    }
}

/* In an epilogue of version 2 the frame is already freed, and only the pushes remain. `*done`
 * counts down the bytes of pops that have run. */
static bool is_left_to_undo(unwind_code code, bool *in_pushes, int32_t *done) {
    *in_pushes |= code.operation == PUSH_NONVOL;
    if (code.operation == PUSH_MACHFRAME)
        return true;
    if (!*in_pushes || (code.operation != PUSH_NONVOL && code.operation != ALLOC_SMALL))
        return false;
    bool is_left = *done <= 0;
    *done -= code.operation == PUSH_NONVOL && code.detail >= 8 ? 2 : 1;
    return is_left;
}

/* How many bytes into one of the epilogues that version 2 lists `rva` is, or -1. */
static int32_t listed_epilogue_offset(const unwind_info *info, uint32_t rva) {
    usp_reader codes = {.span = info->codes};
    unwind_code code;
    if (info->version < 2 || !next_code(&codes, 2, &code) || code.operation != EPILOG)
        return -1;
    uint32_t size = code.offset, before_end = code.detail & 1 ? size : 0;
    do {
        uint32_t offset = rva - (info->function.end - before_end);
        if (before_end && offset < size)
            return (int32_t)offset;
        if (!next_code(&codes, 2, &code))
            break;
        before_end = code.offset | code.detail << 8;
    } while (code.operation == EPILOG);
    return -1;
}

static usp_lookup undo_codes(const decoder *in, unwind_info info, uint32_t rva, bool after_call) {
    usp_rule *rule = &in->answer->rule;
    usp_rule_init(rule, usp_is(RSP, 0));
    unsigned progress = prologue_progress(&info, rva);
    usp_location frame = establisher_frame(&info, progress);
    int32_t done = after_call ? -1 : listed_epilogue_offset(&info, rva);
    bool in_epilogue = done >= 0, in_pushes = false;
    for (unsigned depth = 0; depth < MAX_CHAIN; depth++, progress = UINT8_MAX) {
        usp_reader codes = {.span = info.codes};
        for (unwind_code code; next_code(&codes, info.version, &code);)
            if (in_epilogue ? is_left_to_undo(code, &in_pushes, &done) : code.offset <= progress)
                undo(rule, &info, code, frame);
        bool leaves = false;
        uint32_t offset = depth ? UINT32_MAX : rva - info.function.begin;
        const char *problem =
            info.version == 3 ? usp_unwind_v3_undo(&info.v3, offset, rule, &leaves) : codes.problem;
        if (problem)
            return usp_pdata_damaged(in->answer, problem, info.function.info);
        if (!info.parent || leaves) {
            finish(rule);
            return USP_LOOKUP_FOUND;
        }
        usp_lookup result = read_info(in, entry_from(info.parent), &info);
        if (result != USP_LOOKUP_FOUND)
            return result;
    }
    return usp_pdata_damaged(in->answer, "chained entries form a loop", info.function.info);
}

/* Whether the code at `address` expects a return address on top of the stack, so that a jump
 * there is a tail call. Ranges cannot tell: gcc's cold parts have entries of their own. */
static bool has_no_frame(const decoder *in, uint64_t address) {
    entry function;
    unwind_info info;
    if (!find_entry(in->table, address, &function))
        return true;
    for (unsigned depth = 0; depth < MAX_CHAIN; depth++) {
        if (read_info(in, function, &info) != USP_LOOKUP_FOUND)
            return false;
        if (info.version == 3) /* A tail call goes to the start of a first fragment. */
            return !depth && !info.parent && address - in->table->base == function.begin;
        unsigned progress =
            depth ? UINT8_MAX : prologue_progress(&info, (uint32_t)(address - in->table->base));
        usp_reader codes = {.span = info.codes};
        for (unwind_code code; next_code(&codes, info.version, &code);)
            if (code.operation != EPILOG && code.offset <= progress)
                return false;
        if (!info.parent)
            return true;
        function = entry_from(info.parent);
    }
    return false;
}

static uint32_t read_displacement(usp_reader *code, bool is_short) {
    return is_short ? (uint32_t)(int32_t)(int8_t)usp_read8(code) : usp_read32(code);
}

typedef enum { NOT_EPILOGUE, GOES_ON, LEAVES } effect;

/* Runs the instruction at `*pc` on paper, if an epilogue may hold it. */
static effect run_instruction(const decoder *in, const unwind_info *info, uint64_t *pc,
                              bool is_first) {
    usp_rule *rule = &in->answer->rule;
    enum { LONGEST_INSTRUCTION = 15 };
    usp_reader code = {.span = usp_image_bytes(in->image, *pc, LONGEST_INSTRUCTION)};
    unsigned opcode = usp_read8(&code), rex = 0;
    if (opcode == 0xf2 || opcode == 0xf3) /* bnd, rep */
        opcode = usp_read8(&code);
    if ((opcode & 0xf0) == 0x40) {
        rex = opcode;
        opcode = usp_read8(&code);
    }
    if (opcode == 0xc3 || opcode == 0xc2) /* ret */
        return LEAVES;
    if (opcode == 0xff) { /* jmp [rip+x], or with REX.W, which tells it from a switch, any jmp */
        unsigned modrm = usp_read8(&code);
        return modrm == 0x25 || ((rex & 8) && (modrm & 0x38) == 0x20) ? LEAVES : NOT_EPILOGUE;
    }
    if (opcode == 0xe9 || opcode == 0xeb) { /* jmp */
        int32_t distance = (int32_t)read_displacement(&code, opcode == 0xeb);
        *pc += code.offset + (uint64_t)(int64_t)distance;
        return code.problem ? NOT_EPILOGUE : has_no_frame(in, *pc) ? LEAVES : GOES_ON;
    }
    if ((opcode & 0xf8) == 0x58 && (opcode != 0x5c || (rex & 1))) { /* pop */
        usp_x64_pop(rule, usp_x64_register((opcode & 7) | (rex & 1) << 3));
    } else if (rex == 0x48 && (opcode == 0x83 || opcode == 0x81)) { /* add rsp, n */
        if (usp_read8(&code) != 0xc4)
            return NOT_EPILOGUE;
        rule->cfa = usp_moved(rule->cfa, read_displacement(&code, opcode == 0x83));
    } else if ((rex & 0xfe) == 0x48 && opcode == 0x8d && is_first) { /* lea rsp, [frame+n] */
        unsigned modrm = usp_read8(&code), base = (modrm & 7) | (rex & 1) << 3;
        if (((modrm & 0xf8) != 0x60 && (modrm & 0xf8) != 0xa0) || !base ||
            base != info->frame_register || ((base & 7) == 4 && usp_read8(&code) != 0x24))
            return NOT_EPILOGUE;
        rule->cfa = usp_is(usp_x64_register(base), (int32_t)read_displacement(&code, modrm < 0x80));
    } else {
        return NOT_EPILOGUE;
    }
    *pc += code.offset;
    return code.problem ? NOT_EPILOGUE : GOES_ON;
}

static bool run_epilogue(const decoder *in, const unwind_info *info, uint64_t pc) {
    usp_rule_init(&in->answer->rule, usp_is(RSP, 0));
    effect last = GOES_ON;
    for (unsigned step = 0; last == GOES_ON && step < MAX_EPILOGUE_STEPS; step++)
        last = run_instruction(in, info, &pc, step == 0);
    if (last == LEAVES)
        finish(&in->answer->rule);
    return last == LEAVES;
}

static usp_lookup find_rule(const void *data, const usp_image *image, usp_query query,
                            usp_answer *answer) {
    const usp_function_table *table = data;
    uint64_t address = usp_query_address(query);
    entry function;
    if (!find_entry(table, address, &function))
        return usp_pdata_miss(table, image, query, answer);
    answer->function = (usp_range){table->base + function.begin, table->base + function.end};
    answer->row_end = 0;
    decoder in = {table, image, answer};
    unwind_info info;
    usp_lookup result = read_info(&in, function, &info);
    /* Without the code no epilogue can be seen, so one rule holds for all of the body. */
    if (result == USP_LOOKUP_FOUND && !usp_image_stored(image, address).size && info.version == 1 &&
        prologue_progress(&info, (uint32_t)(query.pc - table->base)) == UINT8_MAX)
        answer->row_end =
            usp_min(answer->function.end, usp_pdata_next_start(table, ENTRY_SIZE, address));
    if (result != USP_LOOKUP_FOUND ||
        (!query.after_call && info.version < 3 && run_epilogue(&in, &info, query.pc)))
        return result;
    return undo_codes(&in, info, (uint32_t)(query.pc - table->base), query.after_call);
}

static bool next_function(const void *data, const usp_image *image, uint64_t address,
                          usp_range *range) {
    (void)image;
    const usp_function_table *table = data;
    entry function;
    bool found = find_entry(table, address, &function);
    for (size_t i = usp_pdata_rank(table, ENTRY_SIZE, address);
         !found && i < table->entries.size / ENTRY_SIZE; i++) {
        function = entry_from(table->entries.data + i * ENTRY_SIZE);
        found = function.begin < function.end && table->base + function.end > address;
    }
    if (found)
        *range = (usp_range){table->base + function.begin, table->base + function.end};
    return found;
}

uint64_t usp_pdata_x64_first_part(const usp_function_table *table, const usp_image *image,
                                  uint64_t start) {
    usp_answer unused;
    entry part;
    if (!find_entry(table, start, &part))
        return start;
    unwind_info info;
    for (unsigned depth = 0; depth < MAX_CHAIN && read_info(&(decoder){table, image, &unused}, part,
                                                            &info) == USP_LOOKUP_FOUND;
         depth++) {
        part = info.parent ? entry_from(info.parent) : info.function;
        if (!info.parent)
            break;
    }
    return table->base + part.begin;
}

const usp_front_end usp_pdata_x64 = {".pdata", find_rule, next_function};
