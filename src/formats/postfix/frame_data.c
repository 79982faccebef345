/* Microsoft's frame data for x86: programs of assignments, and the older FPO records. */
#include "formats/postfix/expression.h"

enum { ESP = USP_X86_ESP, EBP = USP_X86_EBP, EIP = USP_X86_EIP };

/* The records know nothing of arguments that are pushed in the middle of a function. */
enum { SEARCH_WORDS = 32 };

/* Variables are the registers, then $T0 to $T9, then one for the names that nothing reads back. */
enum { FIRST_TEMPORARY = EIP + 1, IGNORED = FIRST_TEMPORARY + 10, VARIABLE_COUNT };

typedef struct {
    const usp_frame_data *data;
    usp_evaluator evaluator;
    usp_value variables[VARIABLE_COUNT];
    bool searches;
} program;

static unsigned variable_named(usp_span word) {
    /* CodeView's numbers from 17 up are in the order of ours. */
    enum { CODEVIEW_EAX = 17 };
    if (word.size == 3 && word.data[0] == '$') {
        unsigned tens = word.data[1] - (unsigned)'0', units = word.data[2] - (unsigned)'0';
        if (word.data[1] == 'T' && units < 10)
            return FIRST_TEMPORARY + units;
        if (tens < 10 && units < 10 && 10 * tens + units - CODEVIEW_EAX < EIP)
            return 10 * tens + units - CODEVIEW_EAX;
    }
    unsigned number = usp_postfix_register(&usp_arch_x86, word);
    return number == USP_NO_REGISTER ? IGNORED : number;
}

static usp_value constant(uint32_t number) {
    return (usp_value){USP_TERM_ZERO, (int32_t)number};
}

static usp_value value_of(program *running, usp_span word) {
    const usp_frame_data *data = running->data;
    if (usp_word_is(word, ".cbLocals"))
        return constant(data->local_size);
    if (usp_word_is(word, ".cbSavedRegs"))
        return constant(data->saved_register_size);
    if (usp_word_is(word, ".cbParams"))
        return constant(data->parameter_size);
    if (usp_word_is(word, ".cbCalleeParams")) {
        running->searches = true;
        return constant(0);
    }
    if (usp_word_is(word, ".raSearch") || usp_word_is(word, ".raSearchStart")) {
        /* A realigned frame has no fixed size, but keeps a frame pointer. */
        if (memchr(data->program.data, '@', data->program.size))
            return (usp_value){EBP, 4};
        running->searches = true;
        return (usp_value){ESP, (int32_t)(data->local_size + data->saved_register_size)};
    }
    unsigned variable = variable_named(word);
    return variable == IGNORED ? (usp_value){USP_TERM_UNKNOWN, 0} : running->variables[variable];
}

static void run(program *running) {
    for (unsigned i = 0; i < VARIABLE_COUNT; i++)
        running->variables[i] = (usp_value){(uint8_t)(i <= EIP ? i : USP_TERM_UNKNOWN), 0};
    usp_span text = running->data->program;
    for (usp_span name; (name = usp_postfix_word(&text)).size;) {
        usp_span word;
        while ((word = usp_postfix_word(&text)).size && !usp_word_is(word, "="))
            if (!usp_evaluator_apply(&running->evaluator, word))
                usp_evaluator_push(&running->evaluator, value_of(running, word));
        running->variables[variable_named(name)] = usp_evaluator_pop(&running->evaluator);
        if (!word.size || running->evaluator.depth) {
            running->evaluator.problem = "a program is not a list of assignments";
            return;
        }
    }
}

static void search_from_sp(usp_rule *rule) {
    rule->flags |= USP_RULE_AFTER_ARGUMENTS | USP_RULE_SEARCH;
    rule->search_words = SEARCH_WORDS;
}

/* A register that may have been saved, in a slot that the record does not give. */
static void lose(usp_rule *rule, unsigned target) {
    if (!usp_rule_find(rule, target))
        usp_rule_set(rule, target, (usp_location){.kind = USP_LOCATION_UNDEFINED});
}

static const char *program_rule(const usp_frame_data *data, usp_bytecode_pool *pool,
                                usp_rule *rule) {
    program running = {.data = data};
    run(&running);
    usp_value cfa = running.variables[ESP], pc = running.variables[EIP];
    if (!running.evaluator.problem && (pc.term == EIP || pc.term == USP_TERM_UNKNOWN))
        return "a program does not give the return address";
    usp_evaluator_set_cfa(&running.evaluator, pool, cfa, rule);
    for (unsigned target = 0; target <= EIP; target++) {
        usp_value value = running.variables[target];
        if (target != ESP && (value.term != target || value.offset))
            usp_evaluator_set(&running.evaluator, pool, cfa, target, value, rule);
    }
    if (running.searches && cfa.term == ESP)
        search_from_sp(rule);
    /* Microsoft's compiler tracks ebp and ebx, which can lead to a frame, and not always these. */
    unsigned listed = rule->count - 1U - (cfa.term == EBP);
    if (data->saved_register_size > 4 * listed) {
        lose(rule, USP_X86_ESI);
        lose(rule, USP_X86_EDI);
    }
    return running.evaluator.problem;
}

static void fpo_rule(const usp_frame_data *data, usp_query query, usp_rule *rule) {
    if (query.pc == data->code.start) {
        usp_leaf_rule(&usp_arch_x86, rule);
        return;
    }
    if (data->has_frame) {
        usp_frame_pointer_rule(&usp_arch_x86, rule);
    } else {
        usp_rule_init(rule,
                      usp_is(ESP, (int32_t)(data->local_size + data->saved_register_size + 4)));
        usp_rule_set(rule, EIP, usp_at(USP_CFA, -4));
        search_from_sp(rule);
        /* Below the locals, the compiler pushes ebx, ebp, esi and edi in this order. */
        uint32_t depth = 4 + data->local_size + (data->saved_register_size > 4 ? 8 : 4);
        if (data->saves_ebp)
            usp_rule_set(rule, EBP, usp_at(USP_CFA, (int32_t)(0 - depth)));
    }
    if (data->saved_register_size) {
        lose(rule, USP_X86_EBX);
        lose(rule, USP_X86_ESI);
        lose(rule, USP_X86_EDI);
    }
}

usp_lookup usp_frame_data_rule(const usp_frame_data *data, usp_bytecode_pool *pool, usp_query query,
                               usp_answer *answer) {
    answer->function = data->code;
    bool is_first_of_fpo = !data->program.size && query.pc == data->code.start;
    answer->row_end = is_first_of_fpo ? query.pc + 1 : data->code.end;
    answer->problem = NULL;
    answer->problem_offset = data->code.start;
    answer->work += data->program.size;
    if (data->program.size)
        answer->problem = program_rule(data, pool, &answer->rule);
    else
        fpo_rule(data, query, &answer->rule);
    answer->rule.argument_bytes = (uint16_t)usp_min(data->parameter_size, UINT16_MAX);
    /* No record describes an epilogue. */
    return answer->problem ? USP_LOOKUP_DAMAGED : USP_LOOKUP_BODY_ONLY;
}

bool usp_frame_data_from_fpo(const uint8_t record[USP_FPO_RECORD_SIZE], uint64_t base,
                             usp_frame_data *data) {
    enum { FRAME_FPO = 0, FRAME_STANDARD = 3 };
    uint64_t start = base + usp_load32(record);
    unsigned bits = record[15], frame = bits >> 6;
    *data = (usp_frame_data){.code = {start, start + usp_load32(record + 4)},
                             .local_size = 4 * usp_load32(record + 8),
                             .parameter_size = 4U * usp_load16(record + 12),
                             .saved_register_size = 4 * (bits & 7),
                             .saves_ebp = bits & 0x10,
                             .has_frame = frame == FRAME_STANDARD};
    return frame == FRAME_FPO || frame == FRAME_STANDARD;
}
