#include "runtimes/jit/trace.h"

#include "arch/lift.h"
#include "base/blocking.h"

USP_LINKS_BLOCKING_PARTS;

enum { MOST_INSTRUCTIONS = 1500, MOST_PENDING = 24, MOST_STORES = 24, WINDOW = 1024, SEEN = 4096 };

/* A point of the code to come. Locations speak of the registers as they are at the pc. */
typedef struct {
    uint64_t address;
    usp_location value[USP_LIFTED_REGISTERS];
    struct {
        usp_location place, value;
    } stores[MOST_STORES];
    size_t store_count;
    usp_location sp_at_call; /* The first call's, or undefined. */
} path;

typedef struct usp_tracer {
    const usp_lifter *lifter;
    void *decoder;
    usp_space *space;
    uint64_t window_start;
    size_t window_size;
    uint8_t window[WINDOW];
    uint64_t seen[SEEN];
    path pending[MOST_PENDING];
    size_t pending_count;
} tracer;

static tracer *tracer_of(usp_runtimes *all) {
    /* With two instruction sets, an address alone does not tell how to decode. */
    const usp_arch *arch = all->space->arch;
    const usp_lifter *lifter = arch->mode_bits ? NULL : usp_lifter_for(arch);
    tracer *made = all->tracer || !lifter ? NULL : usp_alloc(1, sizeof *made);
    if (!made)
        return all->tracer;
    made->lifter = lifter;
    made->space = all->space;
    if (lifter->open && !(made->decoder = lifter->open(arch))) {
        usp_free(made);
        return NULL;
    }
    return all->tracer = made;
}

void usp_tracer_destroy(tracer *state) {
    if (state && state->lifter->close)
        state->lifter->close(state->decoder);
    usp_free(state);
}

static usp_span code_at(tracer *state, uint64_t address) {
    enum { LONGEST_INSTRUCTION = 16 };
    uint64_t at = address - state->window_start;
    if (at >= state->window_size ||
        (state->window_size == WINDOW && at + LONGEST_INSTRUCTION > WINDOW)) {
        state->window_start = address;
        state->window_size = usp_space_read(state->space, address, state->window, WINDOW);
        at = 0;
    }
    return (usp_span){state->window + at, state->window_size - (size_t)at};
}

static usp_location sum(const path *now, unsigned base, int32_t offset) {
    enum { FURTHEST = 1 << 24 };
    usp_location value = base < USP_LIFTED_REGISTERS ? now->value[base] : (usp_location){0};
    int64_t total = (int64_t)value.offset + offset;
    if (value.kind != USP_LOCATION_IS)
        return offset ? (usp_location){0} : value;
    return total > -FURTHEST && total < FURTHEST ? usp_is(value.base, (int32_t)total)
                                                 : (usp_location){0};
}

static usp_location load(const path *now, usp_location place) {
    if (place.kind != USP_LOCATION_IS)
        return (usp_location){0};
    for (size_t i = 0; i < now->store_count; i++)
        if (usp_location_equal(now->stores[i].place, place))
            return now->stores[i].value;
    return now->store_count < MOST_STORES ? usp_at(place.base, place.offset) : (usp_location){0};
}

/* Only a register that is being saved matters: a slot that was saved before is not written again.
 */
static void store(path *now, const usp_arch *arch, usp_location place, usp_location value) {
    bool is_saved = value.kind == USP_LOCATION_IS && !value.offset &&
                    ((arch->callee_saved & USP_BIT(value.base)) || value.base == arch->link);
    size_t i = 0;
    while (i < now->store_count && !usp_location_equal(now->stores[i].place, place))
        i++;
    if (place.kind != USP_LOCATION_IS || i == MOST_STORES || (i == now->store_count && !is_saved))
        return;
    now->store_count += i == now->store_count;
    now->stores[i].place = place;
    now->stores[i].value = value;
}

static void lose(path *now, uint64_t registers) {
    for (registers &= USP_BIT(USP_LIFTED_REGISTERS) - 1; registers; registers &= registers - 1)
        now->value[usp_lowest_bit(registers)] = (usp_location){0};
}

static void run(path *now, const usp_arch *arch, const usp_instruction *instruction) {
    for (size_t i = 0; i < instruction->op_count; i++) {
        usp_op op = instruction->ops[i];
        usp_location result = sum(now, op.base, op.value);
        if (op.kind == USP_OP_PUSH) {
            usp_location pushed = sum(now, op.reg, 0);
            now->value[arch->sp] = sum(now, arch->sp, -arch->word_size);
            store(now, arch, now->value[arch->sp], pushed);
        } else if (op.kind == USP_OP_STORE) {
            store(now, arch, result, sum(now, op.reg, 0));
        } else if (op.kind <= USP_OP_LOAD && op.reg < USP_LIFTED_REGISTERS) {
            now->value[op.reg] = op.kind == USP_OP_SET    ? result
                                 : op.kind == USP_OP_LOAD ? load(now, result)
                                                          : (usp_location){0};
        }
    }
    lose(now, instruction->clobbered);
}

typedef enum { DEAD_END, KEEPS_CHAIN, FOUND } ending;

static usp_location from_cfa(usp_location value, usp_location cfa) {
    return value.kind == USP_LOCATION_AT && value.base == cfa.base
               ? usp_at(USP_CFA, value.offset - cfa.offset)
               : (usp_location){0};
}

static ending make_rule(const path *now, const usp_arch *arch, usp_rule *rule) {
    usp_location cfa = sum(now, arch->sp, usp_has_link(arch) ? 0 : arch->word_size);
    if (cfa.kind != USP_LOCATION_IS || cfa.base != arch->sp)
        return cfa.kind == USP_LOCATION_IS && cfa.base == arch->fp ? KEEPS_CHAIN : DEAD_END;
    /* A path that has run past a call that never returns, and into another function, comes back
     * with the sp one word off its alignment, or with a lost link register. */
    int32_t alignment = arch->word_size == 8 ? 16 : arch->word_size;
    if (cfa.offset < (usp_has_link(arch) ? 0 : arch->word_size) ||
        (now->sp_at_call.kind && (cfa.offset - now->sp_at_call.offset) % alignment))
        return DEAD_END;
    usp_leaf_rule(arch, rule);
    rule->cfa = cfa;
    uint64_t saved = (arch->callee_saved | (usp_has_link(arch) ? USP_BIT(arch->link) : 0));
    for (saved &= ~USP_BIT(arch->sp); saved; saved &= saved - 1) {
        unsigned index = usp_lowest_bit(saved);
        if (usp_location_equal(now->value[index], usp_is(index, 0)))
            continue;
        usp_location place = from_cfa(now->value[index], cfa);
        if (!place.kind && (index == arch->link || index == arch->fp))
            return DEAD_END;
        usp_rule_set(rule, index, place);
    }
    return FOUND;
}

static bool is_new(tracer *state, uint64_t address) {
    size_t slot = (size_t)(address * 2654435761U % SEEN);
    while (state->seen[slot] && state->seen[slot] != address)
        slot = (slot + 1) % SEEN;
    bool was_vacant = !state->seen[slot];
    state->seen[slot] = address;
    return was_vacant;
}

static ending follow(tracer *state, path *now, unsigned *budget, usp_rule *rule) {
    static const uint32_t origin = 0x40000000; /* The lifter's addresses have 32 bits. */
    const usp_arch *arch = state->space->arch;
    for (; *budget && is_new(state, now->address); --*budget) {
        usp_span code = code_at(state, now->address);
        usp_instruction next = {.via = USP_ZERO};
        if (!code.size)
            break;
        if (arch->thunk_slot(code, now->address, 0)) /* A tail call. */
            return make_rule(now, arch, rule);
        state->lifter->lift(state->decoder, code, origin, &next);
        uint64_t target = now->address + (uint64_t)(int32_t)(next.target - origin);
        run(now, arch, &next);
        now->address += next.length;
        if (next.flow == USP_FLOW_RETURN)
            return next.pops ? KEEPS_CHAIN : make_rule(now, arch, rule);
        if (next.flow >= USP_FLOW_STOP || (next.flow == USP_FLOW_JUMP && next.via != USP_ZERO))
            break;
        if (next.flow == USP_FLOW_JUMP)
            now->address = target;
        if (next.flow == USP_FLOW_BRANCH && state->pending_count < MOST_PENDING) {
            state->pending[state->pending_count] = *now;
            state->pending[state->pending_count++].address = target;
        }
        if (next.flow == USP_FLOW_CALL) {
            now->sp_at_call = now->sp_at_call.kind ? now->sp_at_call : now->value[arch->sp];
            lose(now, ~(arch->callee_saved | USP_BIT(arch->sp)) |
                          (usp_has_link(arch) ? USP_BIT(arch->link) : 0));
        }
    }
    return DEAD_END;
}

bool usp_trace_to_return(usp_runtimes *all, usp_query query, usp_rule *rule) {
    tracer *state = tracer_of(all);
    if (!state)
        return false;
    const usp_arch *arch = all->space->arch;
    path now = {.address = query.pc};
    for (unsigned i = 0; i < arch->register_count; i++)
        now.value[i] = usp_is(i, 0);
    if (query.after_call)
        now.sp_at_call = now.value[arch->sp];
    if (query.after_call && usp_has_link(arch))
        lose(&now, USP_BIT(arch->link));
    memset(state->seen, 0, sizeof state->seen);
    state->window_size = state->pending_count = 0;
    for (unsigned budget = MOST_INSTRUCTIONS;; now = state->pending[--state->pending_count]) {
        ending end = follow(state, &now, &budget, rule);
        if (end != DEAD_END || !state->pending_count || !budget--)
            return end == FOUND;
    }
}
