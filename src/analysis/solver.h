/* Data flow over the control-flow graph: given the state at one instruction, the state at each that
 * it leads to. A run can be taken back, so that a guess about the first state can be tried. */
#ifndef USP_ANALYSIS_SOLVER_H
#define USP_ANALYSIS_SOLVER_H

#include "analysis/program.h"

typedef struct usp_node {
    usp_instruction instruction;
    uint32_t address;
    uint32_t state; /* Before the instruction: 1 + an index into `states`, or 0 if not reached. */
    uint32_t function;  /* An index into `functions`. */
    uint32_t run;       /* The run that reached it. Later runs leave it as it is. */
    uint32_t last_call; /* 1 + the last call on the path that first reached it, or 0. */
    /* For calls. What is learnt holds for one run, which starts over to make use of it. */
    uint32_t learnt_in;
    int32_t sp_after;
    bool knows_sp_after;
    bool never_returns;
    bool returns_struct;
    bool calls_helper;
    bool is_after_call; /* That path ends with the call. */
    bool is_queued;
    bool is_tail_called; /* Some jump comes here with no frame in place. */
    bool is_branched_to;
} usp_node;

/* A state that a function is in for much of its body, and how strongly that shows. */
enum { USP_SWITCH_WEIGHT = 1000 };
typedef struct usp_body {
    uint32_t state;
    uint32_t weight;
} usp_body;

typedef struct usp_function {
    usp_stretch home;
    uint32_t end; /* Of what has been reached at home. */
    uint16_t pops;
    usp_body bodies[4];
} usp_function;

/* What a run met that speaks for and against the state that it started with. */
typedef struct usp_evidence {
    uint32_t agreements;     /* Returns, tail calls and joins with known code that add up. */
    uint32_t contradictions; /* Those that do not. */
    uint32_t doubts;         /* A misaligned stack at a call, or a register used but not saved. */
    uint32_t last_clash;     /* The address of the last join that did not add up. */
    bool has_restored;       /* Some register or the sp, as an epilogue does. */
} usp_evidence;

typedef USP_VECTOR(uint32_t) usp_indexes;

typedef struct usp_solver {
    usp_program *program;
    USP_VECTOR(usp_node) nodes;
    usp_dict node_at;
    USP_VECTOR(usp_state) states;
    USP_VECTOR(usp_function) functions;
    size_t budget; /* Instructions that may still be visited. At 0, runs do nothing. */

    /* The latest run. */
    uint32_t run;
    uint32_t function;
    usp_function function_before;
    size_t states_before;
    usp_evidence evidence;
    bool has_learnt;
    uint32_t last_call; /* For the nodes that are reached next. */
    usp_indexes reached;
    /* Nodes to visit. A call may not return, so what follows one waits until all else is done. */
    usp_indexes ready, after_calls, after_doubtful_calls;
} usp_solver;

void usp_solver_init(usp_solver *solver, usp_program *program);
void usp_solver_free(usp_solver *solver);

/* The node at `address`, decoded if need be; NULL past the budget. Valid until the next is made. */
usp_node *usp_solver_node(usp_solver *solver, uint32_t address);

static inline const usp_state *usp_solver_state(const usp_solver *solver, uint32_t state) {
    return &solver->states.items[state - 1];
}

/* The node at 1 + an index, without what earlier runs learnt about it. */
static inline usp_node *usp_solver_lessons(usp_solver *solver, uint32_t place) {
    usp_node *call = &solver->nodes.items[place - 1];
    if (call->learnt_in != solver->run)
        call->knows_sp_after = call->never_returns = call->returns_struct = false;
    call->learnt_in = solver->run;
    return call;
}

/* Propagates `state`, which must not be one of the solver's own, from `address`. */
usp_evidence usp_solver_run(usp_solver *solver, uint32_t address, const usp_state *state,
                            uint32_t function);

/* Takes back the latest run. */
void usp_solver_undo(usp_solver *solver);

#endif
