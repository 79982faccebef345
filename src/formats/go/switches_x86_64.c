#include "formats/go/switches.h"

enum { RBX = USP_X86_64_RBX, RBP = USP_X86_64_RBP, RSP = USP_X86_64_RSP, RIP = USP_X86_64_RIP };
enum { DEREF = 0x06, CONST2U = 0x0a, DUP = 0x12, MINUS = 0x1c, PLUS = 0x22, ADD = 0x23 };
enum { BRANCH = 0x28, SKIP = 0x2f, DROP = 0x13, FROM_RSP = 0x77, FROM_R14 = 0x7e };

/* The start of a goroutine's struct has not changed since Go 1.4. */
enum { STACK_HIGH = 8, THREAD = 48, SAVED_SP = 56, SAVED_PC = 64 };

enum { PUSH_RBP = 0x55, OLD_DEPTH = 40 };

/* Places in `switch_code`. */
enum { AFTER_C = 0, GOROUTINE_SP = 32, GOROUTINE_PC = 48, ABOVE_GOROUTINE_SP = 64 };

static usp_span code_at(const usp_go_table *table, uint64_t address, uint64_t size) {
    return usp_image_bytes(table->image, address, size);
}

/* What it takes to read a field of the goroutine that this thread runs: r14->m->curg->field. */
static void put_goroutine_field(uint8_t *at, uint16_t current, uint8_t field, uint8_t bias) {
    uint8_t low = (uint8_t)current, high = (uint8_t)(current >> 8);
    uint8_t code[] = {13,   FROM_R14, THREAD, DEREF, CONST2U, low, high,
                      PLUS, DEREF,    ADD,    field, DEREF,   ADD, bias};
    memcpy(at, code, sizeof code);
}

/* Where a thread keeps its goroutine differs by release and system. systemstack tells:
 *     cmp rax, [rbx + curg]; jne bad; call gosave_systemstack_switch */
static uint16_t find_current_goroutine(const usp_go_table *table, const usp_go_function *function) {
    usp_span code = code_at(table, function->code.start, 256);
    for (size_t at = 0; at + 8 <= code.size; at++)
        if (memcmp(code.data + at, "\x48\x3b\x83", 3) == 0 && code.data[at + 7] == 0x75)
            return usp_load16(code.data + at + 3);
    return 0;
}

/* asmcgocall keeps the goroutine and its depth, since a callback may move the stack. On a system
 * stack it keeps no goroutine and the sp itself. Above either are the record or only the return. */
static void put_after_c(uint8_t *at, usp_span function) {
    uint8_t bias = usp_span_has_prefix(function, USP_LITERAL("\x55")) ? 16 : 8, depth = 0;
    for (size_t i = 0; i + 4 <= function.size; i++) /* sub rsp, 64 in older releases */
        depth = memcmp(function.data + i, "\x48\x83\xec\x40", 4) == 0 ? OLD_DEPTH : depth;
    uint8_t goroutine = (uint8_t)(depth + 8);
    /* clang-format off */
    uint8_t code[] = {23, FROM_RSP, goroutine, DEREF, DUP, BRANCH, 7, 0,
                      DROP, FROM_RSP, depth, DEREF, SKIP, 7, 0,
                      ADD, STACK_HIGH, DEREF, FROM_RSP, depth, DEREF, MINUS,
                      ADD, bias};
    /* clang-format on */
    memcpy(at, code, sizeof code);
}

void usp_go_prepare_x86_64(usp_go_table *table) {
    enum { MOST_OF_THE_RUNTIME = 8192 }; /* It is linked first. */
    unsigned found = 0;
    usp_go_function function;
    for (uint32_t i = 0; i < usp_min(table->function_count, MOST_OF_THE_RUNTIME) && found < 2;
         i++) {
        if (!usp_go_function_at(table, i, &function) || !(function.flags & USP_GO_WRITES_SP))
            continue;
        const char *name = usp_go_name(table, &function);
        if (strcmp(name, "runtime.systemstack") == 0) {
            uint16_t current = find_current_goroutine(table, &function);
            put_goroutine_field(table->switch_code + GOROUTINE_SP, current, SAVED_SP, 0);
            put_goroutine_field(table->switch_code + GOROUTINE_PC, current, SAVED_PC, 0);
            put_goroutine_field(table->switch_code + ABOVE_GOROUTINE_SP, current, SAVED_SP, 8);
            table->knows_goroutine = current != 0;
            found++;
        } else if (strcmp(name, "runtime.asmcgocall") == 0) {
            put_after_c(table->switch_code + AFTER_C,
                        code_at(table, function.code.start,
                                usp_min(function.code.end - function.code.start, 512)));
            found++;
        }
    }
}

static usp_location expression(const usp_go_frame *frame, usp_rule *rule, int32_t place) {
    rule->expressions = USP_SPAN_OF(frame->table->switch_code);
    return (usp_location){.kind = USP_LOCATION_IS_EXPRESSION, .offset = place};
}

static usp_span code_before(const usp_go_frame *frame) {
    enum { LONGEST = 1024 };
    uint64_t start = frame->function.code.start;
    return code_at(frame->table, start, usp_min(frame->query.pc - start, LONGEST));
}

/* Whether the pc is past a move to rsp from [reg + sched.sp], [rbx], rsi or rbx. */
static bool has_left_stack(const usp_go_frame *frame) {
    usp_span code = code_before(frame);
    for (size_t at = 0; at + 3 <= code.size; at++) {
        const uint8_t *move = code.data + at;
        if ((at + 4 <= code.size && (move[0] | 1) == 0x49 && move[1] == 0x8b &&
             move[2] >> 3 == 0x0c && move[3] == SAVED_SP) ||
            memcmp(move, "\x48\x8b\x23", 3) == 0 || memcmp(move, "\x48\x89\xf4", 3) == 0 ||
            memcmp(move, "\x48\x89\xdc", 3) == 0)
            return true;
    }
    return false;
}

bool usp_go_is_linked_x86_64(const usp_go_frame *frame) {
    if (frame->size < 8 || frame->query.after_call)
        return frame->size >= 8;
    /* mov rbp, rsp; or before Go 1.21: mov [rsp + n], rbp; lea rbp, [rsp + n] */
    usp_span code = code_at(frame->table, frame->query.pc, 4);
    return code.size == 4 && memcmp(code.data, "\x48\x89\xe5", 3) != 0 &&
           !(code.data[0] == 0x48 && (code.data[1] | 4) == 0x8d && (code.data[2] & 0x3f) == 0x2c &&
             code.data[3] == 0x24);
}

/* gogo has the goroutine's saved state in rbx, until it loads the pc to jump to. */
static void resume_goroutine(const usp_go_frame *frame, usp_rule *rule) {
    bool has_pc =
        usp_span_has_prefix(code_at(frame->table, frame->query.pc, 2), USP_LITERAL("\xff\xe3"));
    rule->cfa = usp_is(RSP, 0);
    usp_rule_set(rule, RIP, has_pc ? usp_is(RBX, 0) : usp_at(RBX, 8));
}

/* The goroutine's saved state is that of the caller. Before Go 1.21 systemstack had no record, and
 * saved its own. */
static void cross_by_thread(const usp_go_frame *frame, usp_rule *rule, bool saved_caller) {
    if (!frame->table->knows_goroutine) {
        rule->cfa.kind = USP_LOCATION_UNDEFINED;
    } else if (saved_caller) {
        rule->cfa = expression(frame, rule, GOROUTINE_SP);
        usp_rule_set(rule, RIP, expression(frame, rule, GOROUTINE_PC));
        usp_rule_set(rule, RBP, (usp_location){0});
    } else {
        rule->cfa = expression(frame, rule, ABOVE_GOROUTINE_SP);
    }
}

void usp_go_switch_x86_64(const usp_go_frame *frame, usp_rule *rule) {
    if (usp_go_is(frame, "runtime.mcall") || usp_go_is(frame, "runtime.clone")) {
        /* What mcall runs gives the goroutine up, and never returns. */
        if (has_left_stack(frame))
            usp_outermost_rule(frame->table->image->arch, rule);
    } else if (usp_go_is(frame, "runtime.asmcgocall") && frame->query.after_call &&
               has_left_stack(frame)) {
        rule->cfa = expression(frame, rule, AFTER_C);
    } else if (usp_go_is(frame, "runtime.morestack")) {
        if (has_left_stack(frame))
            cross_by_thread(frame, rule, true);
    } else if (usp_go_is(frame, "gogo") || usp_go_is(frame, "runtime.gogo")) {
        if (has_left_stack(frame))
            resume_goroutine(frame, rule);
    } else if (usp_go_is_linked_x86_64(frame)) {
        /* systemstack, cgocallback and the callers of the vDSO leave rbp on the other stack. */
        rule->cfa = usp_is(RBP, 16);
    } else if (!frame->size && has_left_stack(frame) && code_before(frame).data[0] != PUSH_RBP) {
        if (frame->query.after_call && usp_go_is(frame, "runtime.systemstack"))
            cross_by_thread(frame, rule, false);
        else
            rule->cfa.kind = USP_LOCATION_UNDEFINED;
    }
}
