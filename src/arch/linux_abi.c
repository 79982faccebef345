#include "arch/linux_abi.h"

bool usp_registers_from_words(const usp_arch *arch, usp_span words, usp_register_order order,
                              usp_registers *registers) {
    registers->cpu = arch->cpu;
    registers->flags = 0;
    registers->known = 0;
    if (words.size < (size_t)order.count * arch->word_size)
        return false;
    for (size_t i = 0; i < order.count; i++)
        usp_registers_set(registers, order.registers[i],
                          usp_load_word(words.data + i * arch->word_size, arch->word_size));
    return true;
}

void usp_signal_frame_rule(const usp_arch *arch, int32_t offset, usp_register_order order,
                           usp_rule *rule) {
    usp_rule_init(rule, usp_is(arch->sp, 0));
    rule->flags = USP_RULE_SIGNAL_FRAME;
    for (size_t i = 0; i < order.count; i++, offset += arch->word_size)
        usp_rule_set(rule, order.registers[i], usp_at(USP_CFA, offset));
}
