#include "analysis/derived.h"

#include "analysis/analysis.h"
#include "analysis/state_rule.h"
#include "analysis/sweep.h"
#include "base/import.h"
#include "base/out_of_memory.h"

enum { PAGE_BITS = 12 };

/* The rows of one stretch, which cover it without gaps. It is listed in each page that it touches.
 */
typedef struct listing {
    const struct listing *next;
    const usp_derived_row *rows;
    size_t count;
} listing;

typedef struct usp_derived {
    const listing *_Atomic *pages;
    size_t page_count;
    usp_program program; /* Closed while its `image` is NULL. */
    usp_oom_mark mark;   /* Of the thread that holds the lock. */
    USP_VECTOR(const usp_rule *) rules;
    usp_dict rule_by_hash; /* 1 + an index into `rules`. */
} usp_derived;

const usp_derived_row *usp_find_row(const usp_analysis *analysis, uint64_t address) {
    const usp_derived *derived = atomic_load_explicit(&analysis->derived, memory_order_acquire);
    uint64_t offset = address - analysis->image->base;
    if (!derived || offset >> PAGE_BITS >= derived->page_count)
        return NULL;
    const listing *stretch =
        atomic_load_explicit(&derived->pages[offset >> PAGE_BITS], memory_order_acquire);
    for (; stretch; stretch = stretch->next) {
        const usp_derived_row *rows = stretch->rows;
        if (offset < rows[0].start || offset >= rows[stretch->count - 1].end)
            continue;
        for (size_t count = stretch->count; count > 1; count -= count / 2)
            rows += rows[count / 2].start <= offset ? count / 2 : 0;
        return rows;
    }
    return NULL;
}

static void free_derived(usp_derived *derived) {
    usp_program_close(&derived->program);
    usp_free((void *)derived->rules.items);
    usp_dict_free(&derived->rule_by_hash);
    usp_free((void *)derived->pages);
    usp_free(derived);
}

void usp_forget_analysis(usp_analysis *analysis) {
    if (atomic_load(&analysis->derived))
        free_derived(atomic_load(&analysis->derived));
    usp_arena_free(&analysis->arena);
}

static usp_derived *start_analysis(const usp_image *image) {
    usp_derived *derived = usp_alloc(1, sizeof *derived);
    if (!derived)
        return NULL;
    derived->page_count = (usp_clamp(image->size, INT32_MAX) >> PAGE_BITS) + 1;
    derived->pages =
        (const listing *_Atomic *)usp_alloc(derived->page_count, sizeof *derived->pages);
    if (derived->pages)
        return derived;
    free_derived(derived);
    return NULL;
}

usp_program *usp_lock_program(usp_analysis *analysis) {
    if (!usp_can_analyse(analysis->image))
        return NULL;
    usp_import_all();
    usp_mutex_lock(&analysis->lock);
    usp_derived *derived = atomic_load(&analysis->derived);
    if (!derived)
        atomic_store(&analysis->derived, derived = start_analysis(analysis->image));
    if (!derived) {
        usp_mutex_unlock(&analysis->lock);
        return NULL;
    }
    derived->mark = usp_mark_oom();
    if (derived->program.image ||
        (usp_program_open(&derived->program, analysis->image) && !usp_oom_since(derived->mark)))
        return &derived->program;
    usp_program_close(&derived->program);
    usp_mutex_unlock(&analysis->lock);
    return NULL;
}

void usp_unlock_program(usp_analysis *analysis) {
    usp_derived *derived = atomic_load(&analysis->derived);
    if (usp_oom_since(derived->mark)) /* What it remembers of callees may be wrong. */
        usp_program_close(&derived->program);
    usp_mutex_unlock(&analysis->lock);
}

/* NULL if out of memory. */
static const usp_rule *intern(usp_analysis *analysis, const usp_rule *rule) {
    usp_derived *derived = atomic_load(&analysis->derived);
    uint32_t hash = usp_rule_hash(rule),
             place = (uint32_t)usp_dict_get(&derived->rule_by_hash, hash);
    if (place && usp_rule_equal(derived->rules.items[place - 1], rule))
        return derived->rules.items[place - 1];
    void *stored = usp_arena_alloc(&analysis->arena, usp_rule_size(rule), 1);
    if (!stored)
        return NULL;
    memcpy(stored, rule, usp_rule_size(rule));
    if (usp_vector_push(&derived->rules, stored))
        usp_dict_put(&derived->rule_by_hash, hash, (uint32_t)derived->rules.count);
    return stored;
}

typedef struct {
    usp_analysis *analysis;
    usp_solver solver;
    USP_VECTOR(usp_derived_row) rows;
    size_t function_row; /* The first row of the function being listed. */
    uint32_t function;
    uint32_t state; /* That of the last row. */
} collector;

/* The child of a clone calls its function without saving the link register: it has no caller. */
static bool starts_thread(const usp_arch *arch, const usp_node *node, const usp_state *state) {
    return (state->flags & USP_STATE_MAY_START_THREAD) && node->instruction.flow == USP_FLOW_CALL &&
           node->instruction.via != USP_ZERO && !usp_state_slot_of(state, arch->pc) &&
           usp_has_link(arch) && usp_state_holder_of(state, arch->pc) == arch->link;
}

static usp_derived_row row_for(collector *all, const usp_node *node) {
    const usp_convention *abi = &all->solver.program->abi;
    const usp_state *state = usp_solver_state(&all->solver, node->state);
    usp_derived_row row = {.sp_height = usp_state_height(abi, state, abi->arch->sp),
                           .fp_height = usp_state_height(abi, state, abi->arch->fp)};
    usp_rule rule;
    if (starts_thread(abi->arch, node, state)) {
        usp_outermost_rule(abi->arch, &rule);
        rule.flags |= USP_RULE_DERIVED;
    } else if (!usp_state_rule(abi, state, &rule)) {
        return row;
    }
    rule.argument_bytes =
        abi->callees_may_pop ? all->solver.functions.items[node->function].pops : 0;
    const usp_rule *last = all->rows.count ? all->rows.items[all->rows.count - 1].rule : NULL;
    row.rule = last && usp_rule_equal(last, &rule) ? last : intern(all->analysis, &rule);
    return row;
}

static void end_function(collector *all, uint32_t end) {
    for (size_t i = all->function_row; i < all->rows.count; i++) {
        all->rows.items[i].function_start = all->rows.items[all->function_row].start;
        all->rows.items[i].function_end = end;
    }
    all->function_row = all->rows.count;
}

/* A function's first row is never joined to the one before it. */
static bool add_row(collector *all, const usp_derived_row *row, bool extends) {
    if (all->rows.count <= all->function_row)
        return usp_vector_push(&all->rows, *row);
    usp_derived_row *last = &all->rows.items[all->rows.count - 1];
    if (!extends && (row->rule != last->rule || row->sp_height != last->sp_height ||
                     row->fp_height != last->fp_height))
        return usp_vector_push(&all->rows, *row);
    last->end = row->end;
    return true;
}

static bool collect(collector *all, usp_stretch stretch) {
    static const usp_node junk = {.instruction.length = 1};
    uint32_t code_end = stretch.start;
    bool falls_through = false;
    for (uint32_t address = stretch.start, next; address < stretch.end; address = next) {
        uint32_t place = (uint32_t)usp_dict_get(&all->solver.node_at, address);
        const usp_node *node = place ? &all->solver.nodes.items[place - 1] : &junk;
        next = (uint32_t)usp_min(address + node->instruction.length, stretch.end);
        bool is_neighbour =
            node->is_tail_called && !node->is_branched_to && !falls_through && address % 16 == 0;
        bool starts_function = node->state && (node->function != all->function || is_neighbour);
        falls_through = node->state && node->instruction.flow != USP_FLOW_JUMP &&
                        node->instruction.flow < USP_FLOW_RETURN;
        /* Padding never runs. Like a compiler's tables, let the row before it go on. */
        bool extends = !starts_function &&
                       ((node->state == all->state && node->instruction.flow != USP_FLOW_CALL) ||
                        (!node->state && node->instruction.is_padding));
        usp_derived_row row = {.sp_height = INT32_MIN, .fp_height = INT32_MIN};
        bool is_unsure = node->instruction.may_lack_frame;
        extends &= !is_unsure;
        if (!extends && node->state && !is_unsure)
            row = row_for(all, node);
        if (starts_function)
            end_function(all, code_end);
        row.start = address;
        row.end = next;
        if (!add_row(all, &row, extends))
            return false;
        if (node->state || !node->instruction.is_padding)
            all->state = is_unsure ? 0 : node->state;
        all->function = node->state ? node->function : all->function;
        code_end = node->state ? next : code_end;
    }
    end_function(all, code_end);
    return true;
}

static void publish(usp_analysis *analysis, const usp_derived_row *found, size_t count) {
    usp_derived *derived = atomic_load(&analysis->derived);
    size_t first = found[0].start >> PAGE_BITS;
    size_t end = usp_clamp(((found[count - 1].end - 1) >> PAGE_BITS) + 1, derived->page_count);
    usp_derived_row *rows = usp_arena_alloc(&analysis->arena, count, sizeof *rows);
    listing *listings =
        first < end ? usp_arena_alloc(&analysis->arena, end - first, sizeof *listings) : NULL;
    if (!rows || !listings)
        return;
    memcpy(rows, found, count * sizeof *rows);
    for (size_t page = first; page < end; page++, listings++) {
        *listings = (listing){atomic_load(&derived->pages[page]), rows, count};
        atomic_store_explicit(&derived->pages[page], listings, memory_order_release);
    }
}

const usp_derived_row *usp_derive_row(usp_analysis *analysis, uint64_t address) {
    const usp_derived_row *row = usp_find_row(analysis, address);
    usp_program *program = &atomic_load(&analysis->derived)->program;
    uint64_t offset = address - analysis->image->base;
    usp_stretch stretch;
    if (row || offset >= usp_min(analysis->image->size, INT32_MAX) ||
        !usp_program_stretch(program, (uint32_t)offset, &stretch))
        return row;
    collector all = {.analysis = analysis, .function = UINT32_MAX};
    usp_solver_init(&all.solver, program);
    usp_sweep(&all.solver, stretch);
    if (collect(&all, stretch) && all.rows.count && !usp_file_problem(analysis->image->storage) &&
        !usp_oom_since(atomic_load(&analysis->derived)->mark))
        publish(analysis, all.rows.items, all.rows.count);
    usp_free(all.rows.items);
    usp_solver_free(&all.solver);
    return usp_find_row(analysis, address);
}
