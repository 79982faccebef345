/* LuaJIT's traces have no frames and never return. They run in the interpreter's frame, which they
 * extend by two words and by as many spill slots as they need. */
#include "runtimes/runtime.h"

static bool recognise(usp_runtime *runtime, bool is_named) {
    (void)is_named;
    return runtime->file->image.arch->cpu == USP_CPU_X86_64 &&
           usp_runtime_export(runtime, "luaJIT_setmode", NULL);
}

static bool find_rule(usp_runtime *runtime, usp_runtimes *all, usp_query query, usp_rule *rule) {
    enum { INTERPRETER_FRAME = 80, ENTERING_TRACE = 16, MOST_SPILLED_WORDS = 128 };
    static const uint8_t pushed[] = {USP_X86_64_RBP, USP_X86_64_RBX, USP_X86_64_R15,
                                     USP_X86_64_R14};
    (void)runtime, (void)query;
    usp_leaf_rule(all->space->arch, rule);
    rule->cfa.offset = INTERPRETER_FRAME + ENTERING_TRACE;
    for (size_t i = 0; i < USP_COUNT(pushed); i++)
        usp_rule_set(rule, pushed[i], usp_at(USP_CFA, -16 - 8 * (int32_t)i));
    usp_rule_set(rule, USP_X86_64_R12, usp_at(USP_CFA, -INTERPRETER_FRAME));
    usp_rule_set(rule, USP_X86_64_R13, usp_at(USP_CFA, -INTERPRETER_FRAME - 8));
    rule->flags = USP_RULE_SEARCH;
    rule->search_words = MOST_SPILLED_WORDS;
    return true;
}

const usp_runtime_ops usp_luajit_ops = {
    .module_names = (const char *const[]){"luajit", "libluajit", NULL},
    .advice = "LuaJIT names its traces when it is built with LUAJIT_USE_PERFTOOLS.",
    .recognise = recognise,
    .find_rule = find_rule,
};
