#include "arch/rule.h"

#include "base/hash.h"

static unsigned position_of(const usp_rule *rule, unsigned target) {
    unsigned position = 0;
    while (position < rule->count && rule->saved[position].target < target)
        position++;
    return position;
}

USP_HOT const usp_location *usp_rule_find(const usp_rule *rule, unsigned target) {
    unsigned position = position_of(rule, target);
    bool listed = position < rule->count && rule->saved[position].target == target;
    return listed ? &rule->saved[position] : NULL;
}

USP_HOT void usp_rule_set(usp_rule *rule, unsigned target, usp_location location) {
    if (target >= USP_REGISTER_COUNT)
        return;
    unsigned position = position_of(rule, target);
    if (position == rule->count || rule->saved[position].target != target)
        for (unsigned i = rule->count++; i > position; i--)
            rule->saved[i] = rule->saved[i - 1];
    location.target = (uint8_t)target;
    rule->saved[position] = location;
}

void usp_rule_unset(usp_rule *rule, unsigned target) {
    const usp_location *location = usp_rule_find(rule, target);
    if (!location)
        return;
    rule->count--;
    for (size_t i = (size_t)(location - rule->saved); i < rule->count; i++)
        rule->saved[i] = rule->saved[i + 1];
}

bool usp_rule_equal(const usp_rule *a, const usp_rule *b) {
    return a->count == b->count && memcmp(a, b, usp_rule_size(a)) == 0;
}

uint32_t usp_rule_hash(const usp_rule *rule) {
    uint64_t hash = 0;
    for (size_t at = 0; at < usp_rule_size(rule); at += sizeof hash)
        hash = usp_hash_step(hash, usp_load64((const uint8_t *)rule + at));
    return (uint32_t)(hash >> 32);
}

USP_HOT bool usp_rule_has_expression(const usp_rule *rule) {
    for (unsigned i = 0; i < rule->count; i++)
        if (usp_is_expression(rule->saved[i]))
            return true;
    return usp_is_expression(rule->cfa);
}
