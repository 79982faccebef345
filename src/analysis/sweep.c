/* Code that nothing is seen to reach is a function called through a pointer, a case of a switch, a
 * landing pad, or a function's cold part. Rather than decode each compiler's tables, we try the
 * states that it could start in, and keep the one with which its returns and joins add up. */
#include "analysis/sweep.h"

#include "analysis/look_ahead.h"

#define NEW_FUNCTION UINT32_MAX

typedef struct {
    usp_solver *solver;
    usp_stretch stretch;
    uint32_t function; /* That of the last instruction passed, or NEW_FUNCTION. */
    usp_dict *swept;   /* The stretches looked at for jumps into this one; NULL within those. */
} sweep;

typedef struct {
    usp_state state;
    uint32_t function;
} guess;

static void sweep_stretch(sweep *self);

static usp_evidence try_guess(const sweep *self, uint32_t address, const guess *start) {
    usp_solver *solver = self->solver;
    if (start->function != NEW_FUNCTION)
        return usp_solver_run(solver, address, &start->state, start->function);
    if (!usp_vector_push(&solver->functions,
                         (usp_function){.home = self->stretch, .end = address})) {
        solver->budget = 0;
        solver->reached.count = 0;
        return (usp_evidence){.agreements = 1};
    }
    return usp_solver_run(solver, address, &start->state, (uint32_t)solver->functions.count - 1);
}

static bool is_confirmed(usp_evidence evidence) {
    return evidence.agreements && !evidence.contradictions && !evidence.doubts;
}

static bool is_refuted(usp_evidence evidence) {
    return evidence.contradictions > evidence.agreements;
}

static int64_t score_of(usp_evidence evidence) {
    return 2 * (int64_t)evidence.agreements - 4 * (int64_t)evidence.contradictions -
           3 * (int64_t)evidence.doubts;
}

static void guess_entry(const sweep *self, uint32_t address, guess *start) {
    const usp_image *image = self->solver->program->image;
    usp_state_at_entry(&self->solver->program->abi, &start->state);
    if (image->entry == image->base + address && image->format == USP_FORMAT_ELF)
        start->state.flags |= USP_STATE_MAY_START_THREAD;
    start->function = NEW_FUNCTION;
}

/* Most likely first. */
static size_t list_guesses(const sweep *self, uint32_t address, guess *guesses) {
    const usp_solver *solver = self->solver;
    usp_function before = {0};
    if (self->function != NEW_FUNCTION)
        before = solver->functions.items[self->function];
    bool is_inside = address < before.end && address > before.home.start;
    /* The cases of a switch may all lie after the code seen so far, but few are aligned. */
    for (size_t i = 0; i < USP_COUNT(before.bodies); i++)
        is_inside |= before.bodies[i].weight >= USP_SWITCH_WEIGHT && address % 16 &&
                     self->solver->program->abi.arch->instruction_alignment == 1;
    size_t count = 0;
    if (!is_inside)
        guess_entry(self, address, &guesses[count++]);
    for (;;) {
        usp_body *best = before.bodies;
        for (size_t i = 1; i < USP_COUNT(before.bodies); i++)
            if (before.bodies[i].state && (!best->state || before.bodies[i].weight > best->weight))
                best = &before.bodies[i];
        if (!best->state)
            break;
        guess *body = &guesses[count++];
        usp_state_copy(&body->state, usp_solver_state(solver, best->state));
        usp_state_keep_frame(&solver->program->abi, &body->state);
        body->function = self->function;
        best->state = 0;
    }
    if (is_inside) {
        guess_entry(self, address, &guesses[count]);
        guesses[count++].function = address < before.end ? self->function : NEW_FUNCTION;
    }
    return count;
}

/* Analyses the code that jumps here from afar, and tells whether that has reached `address`. */
static bool reach_from_afar(const sweep *self, uint32_t address) {
    enum { MOST_SOURCES = 4 };
    usp_solver *solver = self->solver;
    size_t count;
    const uint64_t *jumps = usp_program_jumps_to(solver->program, address, &count);
    for (size_t i = 0; self->swept && i < count && i < MOST_SOURCES; i++) {
        sweep source = {.solver = solver, .function = NEW_FUNCTION};
        if (!usp_program_stretch(solver->program, (uint32_t)jumps[i], &source.stretch) ||
            source.stretch.start == self->stretch.start ||
            usp_dict_get(self->swept, source.stretch.start) ||
            !usp_dict_put(self->swept, source.stretch.start, 1))
            continue;
        sweep_stretch(&source);
        const usp_node *node = usp_solver_node(solver, address);
        if (!node || node->state)
            return true;
    }
    return false;
}

static void start_at(const sweep *self, uint32_t address) {
    usp_solver *solver = self->solver;
    guess guesses[1 + USP_COUNT(solver->function_before.bodies)];
    size_t count = list_guesses(self, address, guesses), best = 0;
    bool is_entry = address == self->stretch.start && self->stretch.starts_function;
    usp_evidence best_evidence = {0};
    for (size_t i = 0; i < count; i++) {
        usp_evidence evidence = try_guess(self, address, &guesses[i]);
        if (is_confirmed(evidence) ||
            (is_entry && (evidence.agreements || !evidence.contradictions)))
            return;
        usp_solver_undo(solver);
        if (i == 0 || score_of(evidence) > score_of(best_evidence)) {
            best = i;
            best_evidence = evidence;
        }
    }
    if (reach_from_afar(self, address))
        return;
    /* A link register can be saved before the entry, as a PLT does for the loader's resolver. */
    bool is_sure = !best_evidence.doubts && (is_entry || !usp_has_link(solver->program->abi.arch));
    if (!is_refuted(best_evidence) && (is_sure || best_evidence.agreements)) {
        try_guess(self, address, &guesses[best]);
        return;
    }
    guess ahead = {.function = NEW_FUNCTION};
    if (usp_look_ahead(solver->program, address, &solver->budget, &ahead.state)) {
        if (score_of(try_guess(self, address, &ahead)) > score_of(best_evidence))
            return;
        usp_solver_undo(solver);
    }
    if (is_entry || !is_refuted(best_evidence))
        try_guess(self, address, &guesses[best]);
}

/* MSVC puts a switch's table after its function: addresses, or offsets from the image's base. */
static bool is_table_entry(const sweep *self, uint32_t address) {
    const usp_program *program = self->solver->program;
    usp_span code = usp_program_code(program, address);
    if (program->image->format != USP_FORMAT_PE || code.size < 4)
        return false;
    uint32_t target = usp_load32(code.data);
    target -= program->abi.arch->word_size == 4 ? (uint32_t)program->image->base : 0;
    return target >= self->stretch.start && target < self->stretch.end;
}

static void sweep_stretch(sweep *self) {
    usp_solver *solver = self->solver;
    for (uint32_t address = self->stretch.start; address < self->stretch.end && solver->budget;) {
        usp_node *node = usp_solver_node(solver, address);
        /* The last of the zeros between sections would swallow the start of what follows. */
        if (node && !node->state && node->instruction.length > 1 &&
            solver->program->abi.arch->instruction_alignment == 1 &&
            usp_span_has_prefix(usp_program_code(solver->program, address), USP_LITERAL("\0")))
            node->instruction =
                (usp_instruction){.length = 1, .flow = USP_FLOW_INVALID, .is_padding = true};
        if (node && !node->state && address > self->stretch.start &&
            is_table_entry(self, address)) {
            address += 4;
            continue;
        }
        bool is_code = node && node->instruction.flow != USP_FLOW_INVALID &&
                       (!node->instruction.is_padding ||
                        (address == self->stretch.start && self->stretch.starts_function));
        if (is_code && !node->state) {
            start_at(self, address);
            node = usp_solver_node(solver, address);
        }
        if (!node)
            return;
        if (node->state)
            self->function = node->function;
        address += node->instruction.length;
    }
}

void usp_sweep(usp_solver *solver, usp_stretch stretch) {
    usp_dict swept = {0};
    sweep self = {solver, stretch, NEW_FUNCTION, &swept};
    sweep_stretch(&self);
    usp_dict_free(&swept);
}
