/* A frame has the link register at its sp, and the caller's x29 just below:
 *     str x30, [sp, #-size]!; stur x29, [sp, #-8]; sub x29, sp, #8 */
#include "formats/go/switches.h"

enum { X2 = 2, X3 = 3, X5 = 5, X19 = 19, X28 = 28, FP = 29, LINK = 30, SP = 31 };

typedef struct {
    uint32_t mask, bits;
} pattern;

static const pattern saves_fp = {0xffffffff, 0xf81f83fd};        /* stur x29, [sp, #-8] */
static const pattern links_frame = {0xffffffff, 0xd10023fd};     /* sub x29, sp, #8 */
static const pattern restores_fp = {0xffffffff, 0xf85f83fd};     /* ldur x29, [sp, #-8] */
static const pattern restores_both = {0xffffffff, 0xa97ffbfd};   /* ldp x29, x30, [sp, #-8] */
static const pattern pops_frame = {0xffffffff, 0xf84107fe};      /* ldr x30, [sp], #16 */
static const pattern moves_to_sp = {0xfffffc1f, 0x9100001f};     /* mov sp, xN */
static const pattern takes_goroutine = {0xffc0001f, 0xf940001c}; /* ldr x28, [xN, #n] */
static const pattern loads_current = {0xffc003ff, 0xf9400086};   /* ldr x6, [x4, #curg] */
static const pattern saves_link = {0xffc003ff, 0xf9000383};      /* str x3, [x28, #sched.lr] */
static const pattern loads_link = {0xffc003ff, 0xf94000be};      /* ldr x30, [x5, #lr] */
static const pattern saves_depth = {0xffffffe0, 0xf90007e0};     /* str xN, [sp, #8] */
static const pattern stores_one = {0xffc003e0, 0xf90003e0};      /* str xN, [sp, #n] */
static const pattern stores_two = {0xffc003e0, 0xa90003e0};      /* stp xN, xM, [sp, #n] */
static const pattern calls = {0xfc000000, 0x94000000};
static const pattern returns = {0xffffffff, 0xd65f03c0};

static bool is(uint32_t instruction, pattern wanted) {
    return (instruction & wanted.mask) == wanted.bits;
}

/* The code from the last such instruction on; empty if there is none. */
static usp_span from_last(usp_span code, pattern wanted) {
    for (size_t end = code.size / 4 * 4; end; end -= 4)
        if (is(usp_load32(code.data + end - 4), wanted))
            return usp_span_from(code, end - 4);
    return (usp_span){0};
}

static bool has(usp_span code, pattern wanted) {
    return from_last(code, wanted).size;
}

static unsigned count_of(usp_span code, pattern wanted) {
    unsigned count = 0;
    for (size_t at = 0; at + 4 <= code.size; at += 4)
        count += is(usp_load32(code.data + at), wanted);
    return count;
}

static uint32_t offset_in(uint32_t load_or_store) {
    return (load_or_store >> 10 & 0xfff) * 8;
}

/* 0 if there is no such load or store. */
static uint32_t offset_of_last(usp_span code, pattern wanted) {
    usp_span found = from_last(code, wanted);
    return found.size ? offset_in(usp_load32(found.data)) : 0;
}

static void learn(usp_go_table *table, const char *name, usp_span code) {
    enum { SMALL_FRAME = 16 };
    if (strcmp(name, "runtime.systemstack") == 0) {
        table->current_goroutine = (uint16_t)offset_of_last(code, loads_current);
        usp_go_put_saved(table, USP_GO_ABOVE_ITS_SP, USP_GO_SAVED_SP, SMALL_FRAME);
    } else if (strcmp(name, "runtime.morestack") == 0) {
        uint32_t link = offset_of_last(code, saves_link);
        if (link && link <= INT8_MAX)
            usp_go_put_saved(table, USP_GO_ITS_LINK, (uint8_t)link, 0);
    } else if (strcmp(name, "runtime.asmcgocall") == 0) {
        usp_go_put_after_c(table, 0, 8, SMALL_FRAME);
    }
}

static uint32_t instruction_at(const usp_go_frame *frame, uint64_t address) {
    usp_span code = usp_image_bytes(frame->table->image, address, 4);
    return code.size == 4 ? usp_load32(code.data) : 0;
}

static void note_save(const usp_go_frame *frame, usp_rule *rule, uint32_t saved, uint32_t offset) {
    if (saved >= X19 && saved <= LINK)
        usp_rule_set(rule, saved, usp_at(USP_CFA, (int32_t)offset - frame->size));
}

/* The two ways in from C save its registers by hand. Until then each has its value. */
static void restore_for_c(const usp_go_frame *frame, usp_rule *rule, bool has_own_prologue) {
    usp_span code = frame->size ? usp_go_code_before(frame) : (usp_span){0};
    for (unsigned kept = X19; kept <= (has_own_prologue ? LINK : X28); kept++)
        usp_rule_set(rule, kept, usp_is(kept, 0));
    for (size_t at = 0; at + 4 <= code.size; at += 4) {
        uint32_t store = usp_load32(code.data + at), pair_offset = (store >> 15 & 0x7f) * 8;
        if (is(store, stores_one)) {
            note_save(frame, rule, store & 31, offset_in(store));
        } else if (is(store, stores_two)) {
            note_save(frame, rule, store & 31, pair_offset);
            note_save(frame, rule, store >> 10 & 31, pair_offset + 8);
        }
    }
}

/* The caller of morestack has no frame yet, so its own return address must reach it in the link
 * register, as that of an interrupted function does. */
static void return_to_prologue(usp_rule *rule, usp_location link) {
    rule->flags |= USP_RULE_SIGNAL_FRAME;
    usp_rule_set(rule, LINK, link);
}

static void return_by_link_to_prologue(const usp_go_frame *frame, usp_rule *rule) {
    usp_rule_set(rule, frame->table->image->arch->pc, usp_is(LINK, 0));
    return_to_prologue(rule, usp_is(X3, 0));
}

static void complete_rule(const usp_go_frame *frame, usp_rule *rule) {
    if (frame->size && !is(instruction_at(frame, frame->query.pc), saves_fp))
        usp_rule_set(rule, FP, usp_at(USP_CFA, -frame->size - 8));
    if (usp_go_is(frame, "crosscall2") || usp_go_is(frame, "runtime.sigtramp"))
        restore_for_c(frame, rule, usp_go_is(frame, "crosscall2"));
    else if (usp_go_is(frame, "runtime.morestack_noctxt"))
        return_by_link_to_prologue(frame, rule);
    else if (usp_go_is(frame, "runtime.clone") && has(usp_go_code_before(frame), returns))
        usp_outermost_rule(frame->table->image->arch, rule); /* The child's part. */
}

/* gogo has the goroutine's saved state in x5. Its first call loses its own return address. */
static void resume_goroutine(const usp_go_frame *frame, usp_span code, usp_rule *rule) {
    usp_span whole = usp_image_bytes(frame->table->image, frame->function.code.start, 64);
    uint32_t link = offset_of_last(whole, loads_link);
    if (!has(code, calls))
        return;
    rule->cfa = has(code, moves_to_sp) ? usp_is(SP, 0) : usp_at(X5, 0);
    usp_rule_set(rule, frame->table->image->arch->pc, usp_at(X5, 8));
    return_to_prologue(rule, has(code, loads_link) ? usp_is(LINK, 0)
                             : link                ? usp_at(X5, (int32_t)link)
                                                   : (usp_location){0});
}

/* The old sp is in x2 until the depth is stored. The moves back to it are from x5 or x2. */
static void return_from_c(const usp_go_frame *frame, usp_span code, usp_rule *rule) {
    usp_span switched = from_last(code, moves_to_sp);
    uint32_t source = switched.size ? usp_load32(switched.data) >> 5 & 31 : X2;
    if (source != X2 && source != X5)
        rule->cfa = has(switched, saves_depth) ? usp_go_location(frame, rule, USP_GO_AFTER_C)
                                               : usp_is(X2, frame->size);
}

/* On a system stack already, systemstack pops its frame by hand, which its table does not say. */
static void leave_by_jump(const usp_go_frame *frame, usp_rule *rule) {
    rule->cfa = usp_is(SP, 0);
    usp_rule_set(rule, frame->table->image->arch->pc, usp_is(LINK, 0));
    usp_rule_set(rule, FP, usp_is(SP, -8));
}

static bool is_linked(const usp_go_frame *frame, usp_span code) {
    uint32_t last = instruction_at(frame, frame->query.pc - 4);
    return frame->size && has(code, links_frame) && !is(last, restores_fp) &&
           !is(last, restores_both);
}

static void cross(const usp_go_frame *frame, usp_rule *rule) {
    usp_span code = usp_go_code_before(frame);
    unsigned moves = count_of(code, moves_to_sp);
    if (usp_go_is(frame, "runtime.mcall")) {
        if (has(code, takes_goroutine))
            usp_go_return_from_mcall(frame, rule);
    } else if (usp_go_is(frame, "runtime.morestack")) {
        if (has(code, takes_goroutine)) {
            usp_go_return_to_saved(frame, rule);
            return_to_prologue(rule, usp_go_location(frame, rule, USP_GO_ITS_LINK));
        } else {
            return_by_link_to_prologue(frame, rule);
        }
    } else if (usp_go_is(frame, "gogo") || usp_go_is(frame, "runtime.gogo")) {
        resume_goroutine(frame, code, rule);
    } else if (usp_go_is(frame, "runtime.asmcgocall")) {
        return_from_c(frame, code, rule);
    } else if (usp_go_is(frame, "runtime.systemstack")) {
        if (moves == 1)
            rule->cfa = usp_go_location(frame, rule, USP_GO_ABOVE_ITS_SP);
        else if (has(code, pops_frame))
            leave_by_jump(frame, rule);
    } else if (moves && is_linked(frame, code)) {
        /* cgocallback and the callers of the vDSO leave x29 on the other stack. */
        rule->cfa = usp_is(FP, 8 + frame->size);
    } else if (moves && !has(code, links_frame) && !usp_go_is(frame, "runtime.morestack_noctxt")) {
        rule->cfa.kind = USP_LOCATION_UNDEFINED;
    }
}

const usp_go_cpu usp_go_arm64 = {USP_CPU_ARM64, X28, learn, complete_rule, cross, NULL};
