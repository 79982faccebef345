#include "analysis/solver.h"

#include "analysis/evidence.h"
#include "analysis/overrun.h"
#include "analysis/pops.h"

enum { MOST_VISITS = 2000000, MOST_NODES = 400000, MOST_STATES = 100000, MOST_ROUNDS = 8 };

void usp_solver_init(usp_solver *solver, usp_program *program) {
    *solver = (usp_solver){.program = program, .budget = MOST_VISITS};
}

void usp_solver_free(usp_solver *solver) {
    usp_free(solver->nodes.items);
    usp_free(solver->states.items);
    usp_free(solver->functions.items);
    usp_free(solver->reached.items);
    usp_free(solver->ready.items);
    usp_free(solver->after_calls.items);
    usp_free(solver->after_doubtful_calls.items);
    usp_dict_free(&solver->node_at);
}

/* Ends the analysis unless there was room. */
static bool had_room(usp_solver *solver, bool has_room) {
    solver->budget = has_room ? solver->budget : 0;
    return has_room;
}

usp_node *usp_solver_node(usp_solver *solver, uint32_t address) {
    uint32_t place = (uint32_t)usp_dict_get(&solver->node_at, address);
    if (place)
        return &solver->nodes.items[place - 1];
    size_t count = solver->nodes.count;
    if (!had_room(solver, count < MOST_NODES && usp_vector_reserve(&solver->nodes, 1) &&
                              usp_dict_put(&solver->node_at, address, (uint32_t)count + 1)))
        return NULL;
    usp_node *node = &solver->nodes.items[solver->nodes.count++];
    *node = (usp_node){*usp_program_lift(solver->program, address), .address = address};
    return node;
}

static uint32_t index_of(const usp_solver *solver, const usp_node *node) {
    return (uint32_t)(node - solver->nodes.items);
}

/* Most instructions change nothing that we track, and share the state before them. 0 on failure. */
static uint32_t keep_state(usp_solver *solver, const usp_state *state, uint32_t like) {
    if (like && usp_state_equal(state, usp_solver_state(solver, like)))
        return like;
    if (!had_room(solver,
                  solver->states.count < MOST_STATES && usp_vector_reserve(&solver->states, 1)))
        return 0;
    usp_state_copy(&solver->states.items[solver->states.count++], state);
    return (uint32_t)solver->states.count;
}

static void enqueue(usp_solver *solver, usp_node *node) {
    if (!node->is_queued)
        node->is_queued = had_room(solver, usp_vector_push(&solver->ready, index_of(solver, node)));
}

static void join(usp_solver *solver, usp_node *node, uint32_t state, bool is_after_call) {
    const usp_state *held = usp_solver_state(solver, node->state);
    const usp_state *arriving = usp_solver_state(solver, state);
    if (node->state == state || usp_learn_pops_at_join(solver, held, arriving, is_after_call))
        return;
    usp_state met;
    usp_state_copy(&met, held);
    if (!usp_state_meet(&solver->program->abi, &met, arriving)) {
        if (is_after_call) /* So that call does not return. */
            return;
        usp_learn_overrun_at_join(solver, node);
        /* Many branches may lead to one cold part, which a neighbour's run has overrun. */
        solver->evidence.contradictions += solver->evidence.last_clash != node->address;
        solver->evidence.last_clash = node->address;
    } else if (node->run != solver->run) {
        solver->evidence.agreements += !is_after_call;
    } else if (!usp_state_equal(&met, held) && (state = keep_state(solver, &met, 0))) {
        node->state = state;
        enqueue(solver, node);
    }
}

static void flow(usp_solver *solver, uint32_t address, uint32_t state, bool is_after_call) {
    usp_node *node = state ? usp_solver_node(solver, address) : NULL;
    if (!node)
        return;
    if (node->state) {
        join(solver, node, state, is_after_call);
        return;
    }
    if (node->instruction.flow == USP_FLOW_INVALID) {
        solver->evidence.contradictions += !is_after_call;
        return;
    }
    if (!had_room(solver, usp_vector_push(&solver->reached, index_of(solver, node))))
        return;
    node->state = state;
    node->run = solver->run;
    node->function = solver->function;
    node->last_call = solver->last_call;
    node->is_after_call = is_after_call;
    usp_function *function = &solver->functions.items[solver->function];
    if (address >= function->end && address < function->home.end)
        function->end = address + node->instruction.length;
    enqueue(solver, node);
}

static bool has_no_frame(const usp_convention *abi, const usp_state *state) {
    const usp_arch *arch = abi->arch;
    return usp_is_entry_value(state->registers[arch->sp], arch->sp) &&
           (arch->link == USP_NO_REGISTER ||
            usp_is_entry_value(state->registers[arch->link], arch->pc));
}

static void note_body(usp_solver *solver, uint32_t state, uint32_t weight) {
    const usp_convention *abi = &solver->program->abi;
    const usp_state *seen = usp_solver_state(solver, state);
    usp_body *bodies = solver->functions.items[solver->function].bodies, *lightest = bodies;
    if (has_no_frame(abi, seen))
        return;
    for (usp_body *body = bodies; body < bodies + USP_COUNT(solver->function_before.bodies);
         body++) {
        const usp_state *other = body->state ? usp_solver_state(solver, body->state) : NULL;
        if (other && other->slot_count == seen->slot_count &&
            usp_value_equal(other->registers[abi->arch->sp], seen->registers[abi->arch->sp])) {
            body->weight += weight;
            return;
        }
        lightest = body->weight < lightest->weight ? body : lightest;
    }
    if (lightest->weight <= weight)
        *lightest = (usp_body){state, weight};
}

/* Control leaves the function for good, so its frame must be gone. */
static void leave(usp_solver *solver, const usp_state *state, bool adds_up) {
    usp_value sp = state->registers[solver->program->abi.arch->sp];
    usp_learn_pops_at_exit(solver, state);
    if (adds_up) {
        solver->evidence.agreements++;
    } else if (!state->estimated_by && sp.base != USP_NO_REGISTER) {
        solver->evidence.contradictions++;
        usp_learn_overrun_at_exit(solver, state);
    }
}

static bool is_known(const usp_solver *solver, uint32_t address) {
    uint32_t place = (uint32_t)usp_dict_get(&solver->node_at, address);
    return place && solver->nodes.items[place - 1].state;
}

static void jump(usp_solver *solver, const usp_instruction *from, uint32_t state) {
    uint32_t target = from->target;
    if (!state)
        return;
    const usp_state *now = usp_solver_state(solver, state);
    usp_stretch home = solver->functions.items[solver->function].home;
    bool is_frameless = has_no_frame(&solver->program->abi, now);
    bool is_inside = target > home.start && target < home.end;
    if (!is_inside && !is_known(solver, target) &&
        usp_program_starts_function(solver->program, target)) {
        leave(solver, now, is_frameless || usp_is_epilogue_for(solver->program, target, now));
        return;
    }
    flow(solver, target, state, false);
    usp_node *reached = usp_solver_node(solver, target);
    if (reached) {
        reached->is_branched_to |= from->flow == USP_FLOW_BRANCH;
        reached->is_tail_called |= from->flow == USP_FLOW_JUMP && is_frameless;
    }
}

/* sub rsp, 4096; or [rsp], 0; cmp rsp, r11; jne: once the loop ends, the sp is r11. */
static uint32_t assume_equal(usp_solver *solver, uint32_t state) {
    const usp_convention *abi = &solver->program->abi;
    usp_state equal;
    usp_state_copy(&equal, usp_solver_state(solver, state));
    usp_value limit = usp_state_get(&equal, equal.compared);
    if (usp_value_from(limit, abi->arch->sp))
        equal.registers[abi->arch->sp] = limit;
    return keep_state(solver, &equal, state);
}

static void branch(usp_solver *solver, const usp_node *node, uint32_t state) {
    const usp_instruction *instruction = &node->instruction;
    bool compares = usp_solver_state(solver, state)->compared != USP_NO_REGISTER;
    uint32_t equal = compares ? assume_equal(solver, state) : state;
    note_body(solver, state, 2);
    jump(solver, instruction, instruction->condition == USP_IF_EQUAL ? equal : state);
    flow(solver, node->address + instruction->length,
         instruction->condition == USP_IF_NOT_EQUAL ? equal : state, false);
}

/* The cold parts of different functions lie side by side, and most end with a call. */
static bool starts_other_cold_part(const usp_solver *solver, uint32_t address) {
    usp_stretch home = solver->functions.items[solver->function].home;
    size_t count;
    const uint64_t *jumps = usp_program_jumps_to(solver->program, address, &count);
    enum { NEARBY = 4096 };
    for (size_t i = 0; i < count; i++)
        if ((uint32_t)jumps[i] - home.start < home.end - home.start ||
            (uint32_t)jumps[i] - address + NEARBY < 2 * NEARBY)
            return false;
    return count && address - home.start >= home.end - home.start;
}

static void defer(usp_solver *solver, uint32_t index, uint32_t state, bool is_doubtful) {
    usp_indexes *queue = is_doubtful ? &solver->after_doubtful_calls : &solver->after_calls;
    if (had_room(solver, usp_vector_reserve(queue, 2))) {
        queue->items[queue->count++] = index;
        queue->items[queue->count++] = state;
    }
}

/* A lone int3 is a breakpoint that execution goes on from, unless it guards a call's end. */
static void trap(usp_solver *solver, uint32_t index, const usp_node *node) {
    uint32_t next = node->address + node->instruction.length;
    if (node->instruction.is_padding && !node->is_after_call &&
        !usp_solver_lessons(solver, index + 1)->never_returns &&
        usp_program_lift(solver->program, next)->flow != USP_FLOW_STOP &&
        !usp_program_starts_function(solver->program, next))
        defer(solver, index, node->state, true);
}

static void call(usp_solver *solver, uint32_t index, const usp_node *node, usp_state *state) {
    usp_program *program = solver->program;
    uint32_t next = node->address + node->instruction.length;
    usp_callee callee = usp_callee_of(program, &node->instruction, next, state);
    solver->nodes.items[index].calls_helper = callee.kind == USP_CALLEE_HELPER;
    if (!node->instruction.keeps_link)
        usp_judge_call(solver, state, callee);
    usp_suspect_struct_return(solver, index, state, &callee);
    if (callee.kind != USP_CALLEE_HELPER)
        note_body(solver, node->state, program->abi.arch->word_size == 4 ? 0 : 3);
    uint32_t resumes = usp_program_skip_padding(program, next);
    /* The ud2 that guards a call's end is in the caller's frame, and leads nowhere. */
    bool is_guarded = resumes == next && usp_program_lift(program, next)->flow == USP_FLOW_STOP;
    if (!is_guarded &&
        (callee.kind == USP_CALLEE_NEVER_RETURNS ||
         usp_solver_lessons(solver, index + 1)->never_returns ||
         usp_program_starts_function(program, resumes) || starts_other_cold_part(solver, resumes)))
        return;
    usp_apply_call(program, &node->instruction, callee, next, state);
    if (callee.kind == USP_CALLEE_OPAQUE && program->abi.callees_may_pop)
        usp_estimate_pops(solver, index, next, state);
    defer(solver, index, keep_state(solver, state, node->state), resumes != next);
}

static void visit(usp_solver *solver, uint32_t index) {
    const usp_convention *abi = &solver->program->abi;
    solver->nodes.items[index].is_queued = false;
    const usp_node node = solver->nodes.items[index]; /* A copy: the array may move. */
    const usp_instruction *instruction = &node.instruction;
    solver->last_call = node.last_call;
    const usp_state *before = usp_solver_state(solver, node.state);
    usp_state state;
    usp_state_copy(&state, before);
    usp_state_apply(abi, &state, instruction);
    usp_judge_instruction(solver, instruction, before, &state);
    usp_learn_overrun_at_prologue(solver, before, &state);
    usp_value sp = state.registers[abi->arch->sp];
    bool is_direct = instruction->via == USP_ZERO;
    bool has_return_address =
        usp_is_entry_value(usp_state_get(&state, instruction->via), abi->arch->pc);

    if (instruction->flow == USP_FLOW_CALL) {
        call(solver, index, &node, &state);
    } else if (instruction->flow == USP_FLOW_RETURN) {
        solver->functions.items[solver->function].pops = instruction->pops;
        leave(solver, &state,
              has_return_address && (sp.offset <= 0 || abi->arch->link == USP_NO_REGISTER));
    } else if (instruction->flow == USP_FLOW_JUMP && !is_direct) {
        /* With a frame in place it is a switch, and its cases will be found without a state. A case
         * that is mistaken for a function has no frame at the next switch, but no epilogue either.
         */
        bool is_import = usp_state_get(&state, instruction->via).is_loaded;
        solver->evidence.agreements +=
            has_return_address ||
            (has_no_frame(abi, &state) && (solver->evidence.has_restored || is_import));
        note_body(solver, node.state, USP_SWITCH_WEIGHT);
    } else if (instruction->flow == USP_FLOW_STOP) {
        trap(solver, index, &node);
    } else {
        bool overshoots =
            sp.base == abi->arch->sp && sp.offset > abi->arch->word_size && !state.estimated_by;
        solver->evidence.contradictions +=
            overshoots && !(state.flags & USP_STATE_OUTERMOST) &&
            !usp_state_equal(&state, usp_solver_state(solver, node.state));
        if (instruction->may_return) /* It may be a switch, as ldrls pc, [pc, r0, lsl 2] is. */
            note_body(solver, node.state, 2);
        uint32_t after = keep_state(solver, &state, node.state);
        if (instruction->flow == USP_FLOW_NEXT)
            flow(solver, node.address + instruction->length, after, false);
        else if (instruction->flow == USP_FLOW_JUMP)
            jump(solver, instruction, after);
        else if (after)
            branch(solver, &node, after);
    }
}

/* False once no call is left whose return is still to be followed. */
static bool resume_after_call(usp_solver *solver, size_t taken[2]) {
    bool is_doubtful = taken[0] == solver->after_calls.count;
    const usp_indexes *queue = is_doubtful ? &solver->after_doubtful_calls : &solver->after_calls;
    if (taken[is_doubtful] == queue->count)
        return false;
    const uint32_t *entry = queue->items + taken[is_doubtful];
    taken[is_doubtful] += 2;
    const usp_node *from = &solver->nodes.items[entry[0]];
    solver->last_call = entry[0] + 1;
    flow(solver, from->address + from->instruction.length, entry[1], true);
    return true;
}

void usp_solver_undo(usp_solver *solver) {
    for (size_t i = 0; i < solver->reached.count; i++) {
        usp_node *node = &solver->nodes.items[solver->reached.items[i]];
        node->state = 0;
        node->is_queued = node->is_tail_called = node->is_branched_to = false;
    }
    solver->reached.count = 0;
    solver->states.count = solver->states_before;
    solver->functions.items[solver->function] = solver->function_before;
}

static void propagate(usp_solver *solver, uint32_t address, const usp_state *state) {
    solver->evidence = (usp_evidence){0};
    solver->has_learnt = false;
    solver->last_call = 0;
    solver->ready.count = solver->after_calls.count = solver->after_doubtful_calls.count = 0;
    flow(solver, address, keep_state(solver, state, 0), false);
    for (size_t taken[2] = {0}; solver->budget;) {
        solver->budget--;
        if (solver->ready.count)
            visit(solver, solver->ready.items[--solver->ready.count]);
        else if (!resume_after_call(solver, taken))
            return;
    }
    /* States that have not reached their fixed point claim too much. */
    usp_solver_undo(solver);
    solver->has_learnt = false;
}

usp_evidence usp_solver_run(usp_solver *solver, uint32_t address, const usp_state *state,
                            uint32_t function) {
    solver->run++;
    solver->function = function;
    solver->function_before = solver->functions.items[function];
    solver->states_before = solver->states.count;
    solver->reached.count = 0;
    propagate(solver, address, state);
    for (unsigned round = 1; solver->has_learnt && round < MOST_ROUNDS; round++) {
        usp_solver_undo(solver);
        propagate(solver, address, state);
    }
    return solver->evidence;
}
