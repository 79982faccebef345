#include "arch/arch.h"

const usp_arch *usp_arch_for(usp_cpu cpu) {
    switch (cpu) {
    case USP_CPU_X86:
        return &usp_arch_x86;
    case USP_CPU_X86_64:
        return &usp_arch_x86_64;
    case USP_CPU_ARM64:
        return &usp_arch_arm64;
    default:
        return NULL;
    }
}

void usp_leaf_rule(const usp_arch *arch, usp_rule *rule) {
    bool pushes_return = arch->link == USP_NO_REGISTER;
    usp_rule_init(rule, usp_is(arch->sp, pushes_return ? arch->word_size : 0));
    if (pushes_return)
        usp_rule_set(rule, arch->pc, usp_at(USP_CFA, -arch->word_size));
}

void usp_frame_pointer_rule(const usp_arch *arch, usp_rule *rule) {
    usp_rule_init(rule, usp_is(arch->fp, 2 * arch->word_size));
    usp_rule_set(rule, arch->fp, usp_at(USP_CFA, -2 * arch->word_size));
    usp_rule_set(rule, arch->pc, usp_at(USP_CFA, -arch->word_size));
}

void usp_outermost_rule(const usp_arch *arch, usp_rule *rule) {
    usp_rule_init(rule, usp_is(arch->sp, 0));
    rule->flags = USP_RULE_OUTERMOST;
}

void usp_signal_frame_rule(const usp_arch *arch, int32_t offset, usp_span order, usp_rule *rule) {
    usp_rule_init(rule, usp_is(arch->sp, 0));
    rule->flags = USP_RULE_SIGNAL_FRAME;
    for (size_t i = 0; i < order.size; i++, offset += arch->word_size)
        usp_rule_set(rule, order.data[i], usp_at(USP_CFA, offset));
}

bool usp_registers_from_words(const usp_arch *arch, usp_span words, usp_span order,
                              usp_registers *registers) {
    registers->cpu = arch->cpu;
    registers->flags = 0;
    registers->known = 0;
    if (words.size < order.size * arch->word_size)
        return false;
    for (size_t i = 0; i < order.size; i++)
        usp_registers_set(registers, order.data[i],
                          usp_load_word(words.data + i * arch->word_size, arch->word_size));
    return true;
}
