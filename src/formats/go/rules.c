/* The table as a front end. It gives only the frame's size; the rest is Go's convention. */
#include "formats/go/switches.h"

static bool find_frame(const usp_go_table *table, usp_query query, usp_go_frame *frame,
                       usp_range *row) {
    enum { LARGEST_FRAME = 1 << 30 };
    uint64_t address = usp_query_address(query);
    *frame = (usp_go_frame){table, .query = query};
    if (!usp_go_find(table, address, &frame->function) ||
        !usp_go_frame_size(table, &frame->function, address, &frame->size, row))
        return false;
    frame->name = usp_go_name(table, &frame->function);
    return frame->size >= 0 && frame->size < LARGEST_FRAME;
}

/* These give the thread another goroutine, or move the one that it has, so the mcall further out
 * must not find it. */
static bool changes_goroutine(const usp_go_frame *frame) {
    return usp_go_is(frame, "runtime.schedule") || usp_go_is(frame, "runtime.execute") ||
           usp_go_is(frame, "runtime.coroswitch_m") || usp_go_is(frame, "runtime.recovery");
}

static void ordinary_rule(const usp_go_frame *frame, usp_rule *rule) {
    const usp_arch *arch = frame->table->image->arch;
    const usp_go_cpu *cpu = frame->table->cpu;
    usp_leaf_rule(arch, rule);
    rule->cfa.offset += frame->size;
    /* Go saves no register for its caller, but keeps the goroutine in one. */
    uint64_t kept = USP_BIT(arch->sp) | (usp_has_link(arch) ? USP_BIT(arch->link) : 0);
    kept |= cpu ? USP_BIT(arch->fp) : 0;
    kept |= cpu && !changes_goroutine(frame) ? USP_BIT(cpu->goroutine) : 0;
    for (uint64_t lost = (arch->callee_saved | USP_BIT(arch->fp)) & ~kept; lost; lost &= lost - 1)
        usp_rule_set(rule, usp_lowest_bit(lost), (usp_location){0});
    if (usp_has_link(arch) && frame->size)
        usp_rule_set(rule, arch->link, usp_at(USP_CFA, -frame->size));
    if (cpu)
        cpu->complete_rule(frame, rule);
}

/* A signal handler has made the interrupted code seem to call these. */
static bool is_injected(const usp_go_frame *frame) {
    return usp_go_is(frame, "runtime.asyncPreempt") || usp_go_is(frame, "runtime.sigpanic") ||
           usp_go_is(frame, "runtime.sigpanic0") || usp_go_is(frame, "runtime.debugCallV2");
}

/* With a link register, the handler pushes the old one and puts the pc in its place. */
static void return_to_interrupted(const usp_go_frame *frame, usp_rule *rule) {
    const usp_arch *arch = frame->table->image->arch;
    rule->flags |= USP_RULE_SIGNAL_FRAME;
    if (!usp_has_link(arch))
        return;
    usp_rule_set(rule, arch->pc,
                 frame->size ? usp_at(USP_CFA, -frame->size) : usp_is(arch->link, 0));
    usp_rule_set(rule, arch->link, usp_at(USP_CFA, 0));
    usp_rule_set(rule, arch->sp,
                 usp_is(USP_CFA, arch->cpu == USP_CPU_ARM64 ? 16 : arch->word_size));
}

/* Once newstack has preempted its goroutine, the thread may be about to run any other. */
static bool has_given_up_goroutine(const usp_go_frame *frame) {
    const usp_go_table *table = frame->table;
    if (!frame->query.after_call || !usp_go_is(frame, "runtime.newstack"))
        return false;
    uint64_t pc = frame->query.pc, target;
    usp_span before = usp_image_bytes(table->image, pc - USP_LONGEST_CALL, USP_LONGEST_CALL);
    usp_go_function callee;
    if (table->image->arch->call_before(before, pc, &target) != USP_CALL_DIRECT ||
        !usp_go_find(table, target, &callee))
        return false;
    const char *name = usp_go_name(table, &callee);
    return strcmp(name, "runtime.gopreempt_m") == 0 || strcmp(name, "runtime.goschedImpl") == 0 ||
           strcmp(name, "runtime.preemptPark") == 0;
}

/* Go's own tracebacks end at a signal handler, but the kernel's frame lies beyond it. */
static bool is_root(const usp_go_frame *frame) {
    return ((frame->function.flags & USP_GO_TOP_FRAME) && !usp_go_is(frame, "runtime.sigtramp")) ||
           (!frame->table->cpu && frame->query.after_call && usp_go_is(frame, "runtime.mcall")) ||
           has_given_up_goroutine(frame);
}

static usp_lookup find_rule(const void *data, const usp_image *image, usp_query query,
                            usp_answer *answer) {
    enum { LONGEST_PROLOGUE = 16 };
    usp_go_frame frame;
    usp_range row;
    if (!find_frame(data, query, &frame, &row) ||
        strncmp(frame.name, "runtime.sigreturn", strlen("runtime.sigreturn")) == 0)
        return USP_LOOKUP_NONE;
    usp_rule *rule = &answer->rule;
    ordinary_rule(&frame, rule);
    if (is_root(&frame))
        usp_outermost_rule(image->arch, rule);
    else if (is_injected(&frame))
        return_to_interrupted(&frame, rule);
    else if ((frame.function.flags & USP_GO_WRITES_SP) && frame.table->cpu)
        frame.table->cpu->cross(&frame, rule);
    else if (frame.function.flags & USP_GO_WRITES_SP)
        rule->cfa.kind = USP_LOCATION_UNDEFINED;
    /* Prologues and switches change the rule within a row of frame sizes. */
    answer->function = frame.function.code;
    uint64_t address = usp_query_address(query);
    bool is_steady = address - row.start >= LONGEST_PROLOGUE &&
                     !(frame.function.flags & (USP_GO_WRITES_SP | USP_GO_ASSEMBLY));
    answer->row_end = is_steady ? row.end : address + 1;
    return USP_LOOKUP_FOUND;
}

static bool next_function(const void *data, const usp_image *image, uint64_t address,
                          usp_range *range) {
    enum { MOST_WITHOUT_CODE = 64 };
    const usp_go_table *table = data;
    uint32_t first = usp_go_index_from(table, address);
    (void)image;
    for (uint32_t i = first; i < table->function_count && i - first < MOST_WITHOUT_CODE; i++) {
        usp_go_function function;
        if (!usp_go_function_at(table, i, &function))
            continue;
        *range = (usp_range){function.code.start, usp_go_code_end(table, &function)};
        if (range->end > usp_max(address, range->start))
            return true;
    }
    return false;
}

/* A new goroutine is made to return one instruction into goexit. */
bool usp_go_is_planted(const usp_image *image, uint64_t address) {
    const usp_go_table *table = usp_go_table_of(image);
    usp_go_function function;
    return table && usp_go_find(table, address, &function) && (function.flags & USP_GO_TOP_FRAME) &&
           address - function.code.start == table->quantum &&
           strcmp(usp_go_name(table, &function), "runtime.goexit") == 0;
}

const usp_front_end usp_go_front_end = {".gopclntab", find_rule, next_function};

bool usp_go_keeps_record(const usp_go_table *table, usp_query query) {
    usp_go_frame frame;
    usp_range row;
    return table->cpu && table->cpu->keeps_record && find_frame(table, query, &frame, &row) &&
           table->cpu->keeps_record(&frame);
}
