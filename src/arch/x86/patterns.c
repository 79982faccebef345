#include "arch/x86/patterns.h"

size_t usp_x86_operand_length(usp_span code) {
    if (!code.size)
        return 0;
    unsigned mode = code.data[0] >> 6, base = code.data[0] & 7;
    if (mode == 3)
        return 1;
    size_t length = 1;
    if (base == 4) {
        if (code.size < 2)
            return 0;
        base = code.data[length++] & 7;
    }
    if (mode == 1)
        return length + 1;
    return length + (mode == 2 || base == 5 ? 4 : 0);
}

/* What the four bytes before `address` add up to, as a displacement from there. */
static uint64_t relative(const usp_arch *arch, const uint8_t *displacement, uint64_t address) {
    return (address + (uint64_t)(int32_t)usp_load32(displacement)) & usp_word_mask(arch);
}

USP_HOT usp_call_kind usp_x86_call_before(const usp_arch *arch, usp_span before, uint64_t address,
                                          uint64_t *target) {
    const uint8_t *end = before.data + before.size;
    if (before.size >= 6 && end[-6] == 0xff && end[-5] == 0x15) { /* call [rip + x], or call [x] */
        *target = relative(arch, end - 4, arch->word_size == 8 ? address : 0);
        return USP_CALL_THROUGH_SLOT;
    }
    /* call r/m is ff /2. It is tried first, because calling a direct call indirect only loses
     * its target, while the reverse would invent one. */
    for (size_t length = 2; length <= 7 && length <= before.size; length++) {
        usp_span call = usp_span_from(before, before.size - length);
        if (call.data[0] == 0xff && (call.data[1] & 0x38) == 0x10 &&
            1 + usp_x86_operand_length(usp_span_from(call, 1)) == length)
            return USP_CALL_INDIRECT;
    }
    if (before.size < 5 || end[-5] != 0xe8)
        return USP_NOT_A_CALL;
    *target = relative(arch, end - 4, address);
    return USP_CALL_DIRECT;
}

static bool skip(usp_span *code, usp_span bytes) {
    bool is_there = usp_span_has_prefix(*code, bytes);
    if (is_there)
        *code = usp_span_from(*code, bytes.size);
    return is_there;
}

/* [endbr] [mov $index, %r11d] [bnd] jmp *slot */
uint64_t usp_x86_thunk_slot(const usp_arch *arch, usp_span code, uint64_t address, uint64_t got) {
    bool is_64_bit = arch->word_size == 8;
    size_t size = code.size;
    code = usp_x86_skip_endbr(code);
    if (skip(&code, is_64_bit ? USP_LITERAL("\x41\xbb") : USP_LITERAL("\xb9")))
        code = usp_span_from(code, 4);
    skip(&code, USP_LITERAL("\xf2"));
    bool uses_ebx = !is_64_bit && skip(&code, USP_LITERAL("\xff\xa3"));
    if ((!uses_ebx && !skip(&code, USP_LITERAL("\xff\x25"))) || code.size < 4)
        return 0;
    uint64_t next = address + (size - code.size) + 4;
    return relative(arch, code.data, is_64_bit ? next : uses_ebx ? got : 0);
}

/* call 1f; ...; 1: mov [rsp], rax; ret */
bool usp_x86_jumps_by_return(const usp_arch *arch, usp_span code, usp_rule *rule) {
    usp_leaf_rule(arch, rule);
    rule->cfa.offset += arch->word_size;
    return usp_span_has_prefix(code, USP_LITERAL("\xc3"));
}

usp_span usp_x86_skip_endbr(usp_span code) {
    bool is_endbr = usp_span_has_prefix(code, USP_LITERAL("\xf3\x0f\x1e\xfa")) ||
                    usp_span_has_prefix(code, USP_LITERAL("\xf3\x0f\x1e\xfb"));
    return is_endbr ? usp_span_from(code, 4) : code;
}

/* mov bp, sp, in either encoding. */
static bool links_frame(const usp_arch *arch, usp_span code) {
    if (arch->word_size == 8) {
        if (!usp_span_has_prefix(code, USP_LITERAL("\x48")))
            return false;
        code = usp_span_from(code, 1);
    }
    return usp_span_has_prefix(code, USP_LITERAL("\x89\xe5")) ||
           usp_span_has_prefix(code, USP_LITERAL("\x8b\xec"));
}

bool usp_x86_outside_frame(const usp_arch *arch, usp_span code, usp_rule *rule) {
    enum { PUSH_BP = 0x55, RET = 0xc3, RET_AND_POP = 0xc2 };
    code = usp_x86_skip_endbr(code);
    if (usp_span_has_prefix(code, USP_LITERAL("\x8b\xff\x55"))) /* mov edi, edi: for hot patches */
        code = usp_span_from(code, 2);
    if (!code.size)
        return false;
    if (links_frame(arch, code)) {
        usp_frame_pointer_rule(arch, rule);
        rule->cfa.base = arch->sp;
        return true;
    }
    usp_leaf_rule(arch, rule);
    return code.data[0] == RET || code.data[0] == RET_AND_POP ||
           (code.data[0] == PUSH_BP && links_frame(arch, usp_span_from(code, 1)));
}
