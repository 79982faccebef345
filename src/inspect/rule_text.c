#include "inspect/rule_text.h"

#include "formats/dwarf/expression.h"

#include <inttypes.h>

static const char *name_of(const usp_arch *arch, unsigned index) {
    const char *name = index == USP_CFA ? "cfa" : usp_register_name(arch->cpu, index);
    return name ? name : "untracked";
}

static void add_location(usp_text *text, const usp_arch *arch, const usp_rule *rule,
                         usp_location location) {
    bool loads = location.kind == USP_LOCATION_AT || location.kind == USP_LOCATION_AT_EXPRESSION;
    usp_text_add(text, "%s", loads ? "[" : "");
    if (location.kind == USP_LOCATION_UNDEFINED) {
        usp_text_add(text, "undefined");
    } else if (usp_is_expression(location)) {
        usp_text_add(text, "expr(");
        usp_text_add_hex(text, usp_span_clip(usp_expression_bytecode(rule, location), 0, 40),
                         false);
        usp_text_add(text, ")");
    } else {
        usp_text_add(text, "%s", name_of(arch, location.base));
        if (location.offset)
            usp_text_add(text, "%+" PRId32, location.offset);
    }
    usp_text_add(text, "%s", loads ? "]" : "");
}

void usp_text_add_rule(usp_text *text, const usp_arch *arch, const usp_rule *rule) {
    if (rule->flags & USP_RULE_OUTERMOST) {
        usp_text_add(text, "outermost");
        return;
    }
    usp_text_add(text, "cfa=");
    add_location(text, arch, rule, rule->cfa);
    for (unsigned i = 0; i < rule->count; i++) {
        usp_text_add(text, " %s=", name_of(arch, rule->saved[i].target));
        add_location(text, arch, rule, rule->saved[i]);
    }
    if (rule->flags & USP_RULE_SIGNAL_FRAME)
        usp_text_add(text, " signal-frame");
    if (rule->flags & USP_RULE_SIGNED_RETURN)
        usp_text_add(text, " signed-return");
    if (rule->flags & USP_RULE_AFTER_ARGUMENTS)
        usp_text_add(text, " after-arguments");
    if ((rule->flags & USP_RULE_SEARCH) &&
        (rule->search_words || !(rule->flags & USP_RULE_DERIVED)))
        usp_text_add(text, " search=%u", rule->search_words);
    if (rule->argument_bytes)
        usp_text_add(text, " arguments=%u", rule->argument_bytes);
}
