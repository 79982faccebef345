#include "unwind/scan.h"

#include "analysis/analysis.h"
#include "unwind/lookup.h"

enum { SCANNED_WORDS = 1024, MOST_CANDIDATES = 12 };

typedef enum { IMPOSSIBLE, ELSEWHERE, POSSIBLE, CERTAIN } fit;

/* Whether a call to `target` can have led to the walker's pc, perhaps through tail calls. */
static fit fit_of_target(const usp_walker *walker, const usp_module *module, uint64_t target) {
    usp_query query = usp_walker_query(walker);
    usp_image_file *file = module ? usp_module_part(module, USP_FILE_IMAGE) : NULL;
    if (!file || !(walker->flags & USP_WALK_MAY_BLOCK) || (walker->flags & USP_WALK_NO_ANALYSIS))
        return POSSIBLE;
    uint64_t bias = module->info.base - file->image.base;
    query.pc -= bias;
    switch (usp_call_reaches(&file->analysis, target - bias, query)) {
    case USP_REACH_YES:
        return CERTAIN;
    case USP_REACH_NO:
        return ELSEWHERE;
    default:
        return POSSIBLE;
    }
}

/* Without a module's code, its headers and its symbol file still rule some addresses out. */
static bool is_surely_no_return(const usp_module *module, uint64_t pc) {
    enum { SMALLEST_HEADERS = 512 };
    if (!module || module->info.format == USP_FORMAT_RUNTIME)
        return false;
    uint64_t offset = pc - module->info.base;
    for (usp_file_kind kind = USP_FILE_DEBUG; kind < USP_PART_COUNT; kind++) {
        const usp_image_file *file = usp_module_part(module, kind);
        usp_range next;
        if (file && usp_image_next_function(&file->image, file->image.base + offset - 1, &next) &&
            next.start == file->image.base + offset)
            return true;
    }
    return offset < SMALLEST_HEADERS;
}

static fit fit_of_return(const usp_walker *walker, uint64_t pc) {
    usp_site site =
        usp_inspect(walker, (usp_query){pc, true}, USP_INSPECT_CALL | USP_INSPECT_CHEAPLY);
    if (!usp_site_is_return(&site) ||
        !(site.in_module || site.protection == USP_PROTECTION_EXECUTABLE))
        return IMPOSSIBLE;
    if (site.has_code && site.call != USP_CALL_DIRECT)
        return POSSIBLE;
    usp_pin pin = usp_map_pin(&walker->space->modules, site.has_code ? site.call_target : pc);
    fit found = site.has_code ? fit_of_target(walker, pin.module, site.call_target)
                : is_surely_no_return(pin.module, pc) ? IMPOSSIBLE
                                                      : POSSIBLE;
    usp_unpin(&pin);
    return found;
}

/* Whether the caller's own rule, if it has one, leads on to a return address in turn. The stale
 * addresses that litter a stack seldom do. */
static USP_NOINLINE bool unwinds_onward(const usp_walker *walker, const usp_rule *rule,
                                        const usp_caller *caller) {
    usp_walker trial = *walker;
    usp_enter_caller(&trial, rule, caller, USP_TRUST_ANALYSIS);
    usp_found_rule next;
    next.pin = (usp_pin){0};
    usp_look_up_rule(trial.space, usp_walker_query(&trial), trial.flags, &next);
    const usp_rule *onward = &next.answer.rule;
    usp_caller above = {0};
    usp_stop failure;
    bool goes_on =
        !next.has_rule ||
        (onward->flags & (USP_RULE_OUTERMOST | USP_RULE_SIGNAL_FRAME | USP_RULE_SEARCH)) ||
        onward->cfa.base != trial.arch->sp ||
        !usp_locate_caller(&trial, onward, &above, &failure) || !above.pc ||
        fit_of_return(&trial, above.pc) > ELSEWHERE;
    usp_unpin(&next.pin);
    return goes_on;
}

/* The nearest candidate that nothing speaks against; failing that, the least doubtful one. */
static bool choose(usp_walker *walker, const usp_rule *rule, uint64_t least, uint64_t words,
                   uint64_t *bias) {
    unsigned best = 0, candidates = 0;
    for (uint64_t word = 0; word <= words && candidates < MOST_CANDIDATES; word++) {
        usp_caller caller = {.sp_bias = least + word * walker->arch->word_size};
        usp_stop failure;
        if (!usp_locate_caller(walker, rule, &caller, &failure) ||
            (walker->stack.is_whole && caller.sp > walker->stack.end))
            break;
        fit found = fit_of_return(walker, caller.pc);
        if (found == IMPOSSIBLE)
            continue;
        candidates++;
        /* The second rule and walker do not fit a signal stack. */
        bool goes_on =
            !(walker->flags & USP_WALK_MAY_BLOCK) || unwinds_onward(walker, rule, &caller);
        unsigned score = 2 * (unsigned)found + goes_on;
        if (score > best) {
            best = score;
            *bias = caller.sp_bias;
        }
        if (found >= POSSIBLE && goes_on) {
            *bias = caller.sp_bias;
            break;
        }
    }
    return best > 0;
}

uint64_t usp_choose_frame_size(usp_walker *walker, const usp_rule *rule, uint64_t least) {
    uint64_t bias = least;
    if ((rule->flags & USP_RULE_DERIVED) || !(walker->flags & USP_WALK_NO_SCAN))
        choose(walker, rule, least, rule->search_words, &bias);
    return bias;
}

bool usp_step_without_red_zone(usp_walker *walker, const usp_rule *rule) {
    unsigned size = walker->arch->word_size;
    uint64_t sp = usp_walker_sp(walker), reach = (uint64_t)SCANNED_WORDS * size, value;
    usp_caller found = {0};
    for (uint64_t slot = sp; slot - sp < reach && usp_stack_holds(&walker->stack, slot, size);
         slot += size) {
        usp_caller caller = {.stand_in = slot};
        usp_stop failure;
        if (!usp_walker_load(walker, slot, size, &value) || value <= slot || value - sp >= reach ||
            !usp_locate_caller(walker, rule, &caller, &failure) || caller.sp <= slot ||
            !caller.is_anchored || fit_of_return(walker, caller.pc) != CERTAIN)
            continue;
        if (found.sp && found.sp != caller.sp) /* One is left over from an earlier call. */
            return false;
        found = caller;
    }
    if (!found.sp)
        return false;
    usp_enter_caller(walker, rule, &found, USP_TRUST_ANALYSIS);
    usp_note_progress(walker, sp);
    return true;
}

/* The word below the return address is the saved fp if it points on up the stack. Otherwise the
 * function may have left the register alone. */
static void guess_frame_pointer(usp_walker *walker, const usp_caller *caller, usp_rule *rule) {
    const usp_arch *arch = walker->arch;
    uint64_t slot = caller->cfa - 2 * (uint64_t)arch->word_size, saved;
    bool fp_is_above = usp_walker_knows(walker, arch->fp) &&
                       walker->registers.value[arch->fp] >= caller->cfa &&
                       usp_stack_holds(&walker->stack, walker->registers.value[arch->fp], 0);
    if (!fp_is_above && slot >= usp_walker_sp(walker) &&
        usp_walker_load(walker, slot, arch->word_size, &saved) && saved >= caller->cfa)
        usp_rule_set(rule, arch->fp, usp_at(USP_CFA, -2 * arch->word_size));
}

bool usp_scan(usp_walker *walker) {
    const usp_arch *arch = walker->arch;
    usp_rule rule;
    usp_rule_init(&rule, usp_is(arch->sp, arch->word_size));
    usp_rule_set(&rule, arch->pc, usp_at(USP_CFA, -arch->word_size));
    usp_caller caller = {0};
    usp_stop failure;
    /* A function cannot call itself with an empty frame. dyld leaves such a copy above main's. */
    uint64_t top;
    bool repeats = usp_stack_holds(&walker->stack, usp_walker_sp(walker), arch->word_size) &&
                   usp_walker_load(walker, usp_walker_sp(walker), arch->word_size, &top) &&
                   top == usp_walker_pc(walker);
    uint64_t words = SCANNED_WORDS - 1;
    /* What follows a coroutine's stack may be anyone's, and be unmapped at any time. */
    if (walker->stack.can_grow) {
        uint64_t known = (walker->stack.end - usp_walker_sp(walker)) / arch->word_size;
        if (known <= repeats)
            return false;
        words = usp_min(words, known - repeats - 1);
    }
    if (!choose(walker, &rule, repeats ? arch->word_size : 0, words, &caller.sp_bias) ||
        !usp_locate_caller(walker, &rule, &caller, &failure) ||
        usp_check_progress(walker, &caller, false))
        return false;
    walker->cost += caller.sp_bias / arch->word_size;
    guess_frame_pointer(walker, &caller, &rule);
    usp_enter_caller(walker, &rule, &caller, USP_TRUST_SCAN);
    return true;
}
