#include "formats/go/switches.h"

enum { DEREF = 0x06, CONST2U = 0x0a, DUP = 0x12, DROP = 0x13, MINUS = 0x1c, PLUS = 0x22 };
enum { ADD = 0x23, BRANCH = 0x28, SKIP = 0x2f, FROM_REGISTER = 0x70 };

enum { LONGEST_SWITCH = 1024 };

static const usp_go_cpu *const cpus[] = {&usp_go_x86_64, &usp_go_arm64};

void usp_go_prepare_switches(usp_go_table *table) {
    enum { MOST_OF_THE_RUNTIME = 8192, MOST_SWITCHES = 64 }; /* It is linked first. */
    for (size_t i = 0; i < USP_COUNT(cpus); i++)
        if (cpus[i]->cpu == table->image->arch->cpu)
            table->cpu = cpus[i];
    usp_go_function function;
    if (!table->cpu)
        return;
    uint32_t count = (uint32_t)usp_min(table->function_count, MOST_OF_THE_RUNTIME);
    for (uint32_t i = 0, found = 0; i < count && found < MOST_SWITCHES; i++) {
        if (!usp_go_function_at(table, i, &function) || !(function.flags & USP_GO_WRITES_SP))
            continue;
        uint64_t size = usp_min(function.code.end - function.code.start, LONGEST_SWITCH);
        table->cpu->learn(table, usp_go_name(table, &function),
                          usp_image_bytes(table->image, function.code.start, size));
        found++;
        /* The last of them, in the order of the runtime's source. */
        if (table->switch_code[USP_GO_AFTER_C] && table->current_goroutine)
            break;
    }
    if (!table->current_goroutine)
        return;
    usp_go_put_saved(table, USP_GO_ITS_SP, USP_GO_SAVED_SP, 0);
    usp_go_put_saved(table, USP_GO_ITS_PC, USP_GO_SAVED_PC, 0);
}

usp_span usp_go_code_before(const usp_go_frame *frame) {
    uint64_t start = frame->function.code.start;
    return usp_image_bytes(frame->table->image, start,
                           usp_min(frame->query.pc - start, LONGEST_SWITCH));
}

/* g->m->curg->field + bias, where g may be any of the thread's. */
void usp_go_put_saved(usp_go_table *table, usp_go_expression place, uint8_t field, uint8_t bias) {
    uint8_t from_g = (uint8_t)(FROM_REGISTER + table->cpu->goroutine);
    uint8_t low = (uint8_t)table->current_goroutine,
            high = (uint8_t)(table->current_goroutine >> 8);
    /* clang-format off */
    uint8_t code[] = {13, from_g, USP_GO_THREAD, DEREF,
                      CONST2U, low, high, PLUS, DEREF,
                      ADD, field, DEREF, ADD, bias};
    /* clang-format on */
    if (table->current_goroutine)
        memcpy(table->switch_code + place, code, sizeof code);
}

void usp_go_put_after_c(usp_go_table *table, uint8_t goroutine, uint8_t depth, uint8_t bias) {
    uint8_t from_sp = (uint8_t)(FROM_REGISTER + table->image->arch->sp);
    /* clang-format off */
    uint8_t code[] = {23, from_sp, goroutine, DEREF, DUP, BRANCH, 7, 0,
                      DROP, from_sp, depth, DEREF, SKIP, 7, 0,
                      ADD, USP_GO_STACK_HIGH, DEREF, from_sp, depth, DEREF, MINUS,
                      ADD, bias};
    /* clang-format on */
    memcpy(table->switch_code + USP_GO_AFTER_C, code, sizeof code);
}

usp_location usp_go_location(const usp_go_frame *frame, usp_rule *rule, usp_go_expression place) {
    if (!frame->table->switch_code[place])
        return (usp_location){0};
    rule->expressions = USP_SPAN_OF(frame->table->switch_code);
    return (usp_location){.kind = USP_LOCATION_IS_EXPRESSION, .offset = (int32_t)place};
}

void usp_go_return_to_saved(const usp_go_frame *frame, usp_rule *rule) {
    const usp_arch *arch = frame->table->image->arch;
    rule->cfa = usp_go_location(frame, rule, USP_GO_ITS_SP);
    usp_rule_set(rule, arch->pc, usp_go_location(frame, rule, USP_GO_ITS_PC));
    usp_rule_set(rule, arch->fp, (usp_location){0});
}

void usp_go_return_from_mcall(const usp_go_frame *frame, usp_rule *rule) {
    usp_go_return_to_saved(frame, rule);
    rule->flags |= USP_RULE_MAY_BE_OUTERMOST;
}
