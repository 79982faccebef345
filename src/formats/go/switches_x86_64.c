#include "formats/go/switches.h"

enum { RBX = USP_X86_64_RBX, RBP = USP_X86_64_RBP, RSP = USP_X86_64_RSP, RIP = USP_X86_64_RIP };
enum { PUSH_RBP = 0x55, OLD_DEPTH = 40 };

static const char makes_room[] = "\x48\x83\xec\x40"; /* sub rsp, 64 */

static usp_span code_at(const usp_go_table *table, uint64_t address, uint64_t size) {
    return usp_image_bytes(table->image, address, size);
}

/* Where a thread keeps its goroutine differs by release and system. systemstack tells:
 *     cmp rax, [rbx + curg]; jne bad; call gosave_systemstack_switch */
static uint16_t find_current_goroutine(usp_span code) {
    for (size_t at = 0; at + 8 <= code.size; at++)
        if (memcmp(code.data + at, "\x48\x3b\x83", 3) == 0 && code.data[at + 7] == 0x75)
            return usp_load16(code.data + at + 3);
    return 0;
}

/* 1 + where the last such bytes begin, or 0. */
static size_t last_of(usp_span code, usp_span wanted) {
    size_t place = code.size;
    while (place && !usp_span_has_prefix(usp_span_from(code, place - 1), wanted))
        place--;
    return place;
}

static void learn(usp_go_table *table, const char *name, usp_span code) {
    if (strcmp(name, "runtime.systemstack") == 0) {
        table->current_goroutine = find_current_goroutine(code);
        usp_go_put_saved(table, USP_GO_ABOVE_ITS_SP, USP_GO_SAVED_SP, 8);
    } else if (strcmp(name, "runtime.asmcgocall") == 0) {
        /* Older releases make more room, and have only the return above the sp that they keep. */
        uint8_t depth = last_of(code, USP_LITERAL(makes_room)) ? OLD_DEPTH : 0;
        usp_go_put_after_c(table, (uint8_t)(depth + 8), depth,
                           code.size && code.data[0] == PUSH_RBP ? 16 : 8);
    }
}

/* Whether the pc is past a move to rsp from [reg + sched.sp], [rbx], rsi or rbx. */
static bool has_left_stack(const usp_go_frame *frame) {
    usp_span code = usp_go_code_before(frame);
    for (size_t at = 0; at + 3 <= code.size; at++) {
        const uint8_t *move = code.data + at;
        if ((at + 4 <= code.size && (move[0] | 1) == 0x49 && move[1] == 0x8b &&
             move[2] >> 3 == 0x0c && move[3] == USP_GO_SAVED_SP) ||
            memcmp(move, "\x48\x8b\x23", 3) == 0 || memcmp(move, "\x48\x89\xf4", 3) == 0 ||
            memcmp(move, "\x48\x89\xdc", 3) == 0)
            return true;
    }
    return false;
}

/* Before Go 1.21 an epilogue was: mov rbp, [rsp + n]; add rsp, n + 8 */
static bool has_restored_rbp(const usp_go_frame *frame) {
    bool is_near = frame->size - 8 <= INT8_MAX;
    uint64_t length = is_near ? 5 : 8;
    usp_span code = code_at(frame->table, frame->query.pc - length, length);
    return code.size == length &&
           memcmp(code.data, is_near ? "\x48\x8b\x6c\x24" : "\x48\x8b\xac\x24", 4) == 0 &&
           (is_near ? code.data[4] : usp_load32(code.data + 4)) == (uint32_t)frame->size - 8;
}

/* Assembly may push other things, and keep no record: Windows' asmstdcall does. A record
 * shows in push rbp; mov rbp, rsp, or before Go 1.21 in lea rbp, [rsp + n]. */
static bool lacks_record(const usp_go_frame *frame) {
    if (!(frame->function.flags & USP_GO_WRITES_SP))
        return false;
    usp_span code = code_at(frame->table, frame->function.code.start, 64);
    return !last_of(code, USP_LITERAL("\x55\x48\x89\xe5")) &&
           !last_of(code, USP_LITERAL("\x48\x8d\x6c\x24")) &&
           !last_of(code, USP_LITERAL("\x48\x8d\xac\x24")) &&
           !last_of(code, USP_LITERAL("\x48\x8d\x2c\x24"));
}

/* Whether the frame pointer is that of the frame itself, and no longer its caller's. */
static bool is_linked(const usp_go_frame *frame) {
    if (frame->size < 8 || lacks_record(frame))
        return false;
    if (frame->query.after_call)
        return true;
    /* mov rbp, rsp; or before Go 1.21: mov [rsp + n], rbp; lea rbp, [rsp + n] */
    usp_span code = code_at(frame->table, frame->query.pc, 4);
    return code.size == 4 && !has_restored_rbp(frame) &&
           memcmp(code.data, "\x48\x89\xe5", 3) != 0 &&
           !(code.data[0] == 0x48 && (code.data[1] | 4) == 0x8d && (code.data[2] & 0x3f) == 0x2c &&
             code.data[3] == 0x24);
}

/* The two ways in from C save its registers at the bottom of the frame, in this order. */
static void restore_for_c(const usp_go_frame *frame, usp_rule *rule) {
    static const uint8_t saved[] = {RBX, USP_X86_64_R12, USP_X86_64_R13, USP_X86_64_R14,
                                    USP_X86_64_R15};
    bool is_saved = frame->query.after_call && frame->table->image->format != USP_FORMAT_PE;
    for (size_t i = 0; i < USP_COUNT(saved); i++)
        usp_rule_set(rule, saved[i],
                     is_saved ? usp_at(USP_CFA, -56 + 8 * (int32_t)i) : (usp_location){0});
}

static void complete_rule(const usp_go_frame *frame, usp_rule *rule) {
    if (is_linked(frame))
        usp_rule_set(rule, RBP, usp_at(USP_CFA, -16));
    if (usp_go_is(frame, "crosscall2") || usp_go_is(frame, "runtime.sigtramp"))
        restore_for_c(frame, rule);
}

/* gogo has the goroutine's saved state in rbx, until it loads the pc to jump to. No call precedes
 * that in a new goroutine. */
static void resume_goroutine(const usp_go_frame *frame, usp_rule *rule) {
    bool has_pc =
        usp_span_has_prefix(code_at(frame->table, frame->query.pc, 2), USP_LITERAL("\xff\xe3"));
    rule->cfa = usp_is(RSP, 0);
    rule->flags |= USP_RULE_SIGNAL_FRAME;
    usp_rule_set(rule, RIP, has_pc ? usp_is(RBX, 0) : usp_at(RBX, 8));
}

/* Before Go 1.21 systemstack and asmcgocall had no record. The first saved its own state, and the
 * second has the old sp in rdx until its call. */
static void cross_without_record(const usp_go_frame *frame, usp_rule *rule) {
    usp_span code = usp_go_code_before(frame);
    if (usp_go_is(frame, "runtime.systemstack")) {
        if (!last_of(code, USP_LITERAL("\x48\x8b\x60\x38"))) /* mov rsp, [rax + sched.sp] */
            rule->cfa = usp_go_location(frame, rule, USP_GO_ABOVE_ITS_SP);
    } else if (usp_go_is(frame, "runtime.asmcgocall")) {
        size_t call = last_of(code, USP_LITERAL("\xff\xd0"));
        size_t back = last_of(code, USP_LITERAL("\x48\x89\xf4")); /* mov rsp, rsi */
        if (!call || last_of(code, USP_LITERAL(makes_room)) > usp_max(call, back))
            rule->cfa = usp_is(USP_X86_64_RDX, 8);
        else if (call > back)
            rule->cfa = usp_go_location(frame, rule, USP_GO_AFTER_C);
    } else if (!usp_span_has_prefix(code_at(frame->table, frame->query.pc, 1),
                                    USP_LITERAL("\xc3"))) {
        rule->cfa.kind = USP_LOCATION_UNDEFINED;
    }
}

static void cross(const usp_go_frame *frame, usp_rule *rule) {
    bool has_left = has_left_stack(frame);
    if (usp_go_is(frame, "runtime.clone")) {
        if (has_left)
            usp_outermost_rule(frame->table->image->arch, rule);
    } else if (usp_go_is(frame, "runtime.mcall")) {
        if (has_left)
            usp_go_return_from_mcall(frame, rule);
    } else if (usp_go_is(frame, "runtime.asmcgocall") && frame->query.after_call && has_left) {
        rule->cfa = usp_go_location(frame, rule, USP_GO_AFTER_C);
    } else if (usp_go_is(frame, "runtime.morestack")) {
        if (has_left)
            usp_go_return_to_saved(frame, rule);
    } else if (usp_go_is(frame, "gogo") || usp_go_is(frame, "runtime.gogo")) {
        if (has_left)
            resume_goroutine(frame, rule);
    } else if (is_linked(frame)) {
        /* systemstack, cgocallback and the callers of the vDSO leave rbp on the other stack. */
        rule->cfa = usp_is(RBP, 16);
    } else if (!frame->size && has_left && usp_go_code_before(frame).data[0] != PUSH_RBP) {
        cross_without_record(frame, rule);
    } else if (frame->size && lacks_record(frame)) {
        rule->cfa.kind = USP_LOCATION_UNDEFINED; /* Only the code tells its size. */
    }
}

const usp_go_cpu usp_go_x86_64 = {USP_CPU_X86_64, USP_X86_64_R14, learn,
                                  complete_rule,  cross,          is_linked};
