#include "arch/arch.h"

#define LIST(name) &usp_arch_##name,
const usp_arch *const usp_all_archs[] = {USP_EACH_CPU(LIST) NULL};

const usp_arch *usp_arch_for(usp_cpu cpu) {
    const usp_arch *const *arch = usp_all_archs;
    while (*arch && (*arch)->cpu != cpu)
        arch++;
    return *arch;
}

const usp_arch *usp_arch_in(usp_container container, uint32_t machine) {
    const usp_arch *const *arch = usp_all_archs;
    while (*arch && (*arch)->machine[container] != machine)
        arch++;
    return machine || container == USP_IN_MINIDUMP ? *arch : NULL;
}

const usp_arch *usp_arch_named(const char *name) {
    for (const usp_arch *const *arch = usp_all_archs; *arch; arch++)
        for (const char *const *known = (*arch)->names; *known; known++)
            if (strcmp(name, *known) == 0)
                return *arch;
    return NULL;
}

void usp_leaf_rule(const usp_arch *arch, usp_rule *rule) {
    bool pushes_return = !usp_has_link(arch);
    usp_rule_init(rule, usp_is(arch->sp, pushes_return ? arch->word_size : 0));
    if (pushes_return)
        usp_rule_set(rule, arch->pc, usp_at(USP_CFA, -arch->word_size));
}

void usp_frame_record_rule(const usp_arch *arch, usp_frame_record record, usp_rule *rule) {
    usp_rule_init(rule, usp_is(record.fp, record.offset + 2 * arch->word_size));
    usp_rule_set(rule, record.fp, usp_at(USP_CFA, -2 * arch->word_size));
    usp_rule_set(rule, arch->pc, usp_at(USP_CFA, -arch->word_size));
}

void usp_frame_pointer_rule(const usp_arch *arch, usp_rule *rule) {
    usp_frame_record_rule(arch, (usp_frame_record){arch->fp, arch->record_offset}, rule);
}

/* The main stack lies at the top of the address space, which on Android has only 39 bits. */
uint64_t usp_mask_above(uint64_t end) {
    enum { FEWEST_BITS = 39, USUAL_BITS = 48, TAG_BITS = 8 };
    uint64_t bits =
        usp_max(usp_highest_bit(((end - 1) & UINT64_MAX >> TAG_BITS) | 1) + 1U, FEWEST_BITS);
    return bits < USUAL_BITS ? UINT64_MAX << bits : 0;
}

void usp_outermost_rule(const usp_arch *arch, usp_rule *rule) {
    usp_rule_init(rule, usp_is(arch->sp, 0));
    rule->flags = USP_RULE_OUTERMOST;
}

USP_HOT bool usp_rule_delivers_exception(const usp_arch *arch, const usp_rule *rule) {
    uint64_t saved = 0;
    for (unsigned i = 0; i < rule->count; i++)
        if (rule->saved[i].target != arch->link && rule->saved[i].target != arch->pc)
            saved |= USP_BIT(rule->saved[i].target);
    return (saved & ~arch->callee_saved) == arch->exception_registers;
}
