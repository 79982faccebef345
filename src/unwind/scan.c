/* A stack is littered with return addresses of calls that have long returned. Where a candidate's
 * code is at hand, it is judged by the whole path that unwinds from it: each call on a true path
 * can reach its callee, while a stale one soon leads to garbage, or joins the true path at a call
 * that went elsewhere. The nearest candidate with a good path is the anchor. What lies below it
 * can only be in missing code, and is judged by the little that can be known there. */
#include "unwind/scan.h"

#include "unwind/call_fit.h"
#include "unwind/missing_code.h"
#include "unwind/os/os.h"
#include "unwind/step.h"

enum { SCANNED_WORDS = 1024, ANCHOR_WORDS = 16384, MOST_PATHS = 64 };

typedef struct {
    usp_caller caller;
    usp_return_site site;
    usp_fit fit;
    uint64_t entry; /* Of the function that it called, or 0. */
} candidate;

static uint64_t slot_of(const usp_walker *walker, const usp_caller *caller) {
    return caller->cfa - walker->arch->word_size;
}

/* Of missing code, this much is known: where its headers are, how its calls align the stack, and
 * from a symbol file, where its functions begin. Generated code is bound by none of that. */
static USP_NOINLINE bool suits_missing_code(const usp_walker *walker, uint64_t slot, uint64_t pc) {
    enum { LEAST_HEADERS = 512, PE_HEADERS = 1024 };
    const usp_arch *arch = walker->arch;
    usp_pin pin = usp_map_pin(&walker->space->modules, pc);
    const usp_module *module = pin.module;
    bool suits = true;
    if (module && module->info.format != USP_FORMAT_RUNTIME) {
        uint64_t offset = pc - module->info.base;
        suits = offset >= (module->info.format == USP_FORMAT_PE ? PE_HEADERS : LEAST_HEADERS) &&
                (usp_has_link(arch) || (slot + arch->word_size) % arch->stack_alignment == 0);
        for (usp_file_kind kind = USP_FILE_DEBUG; suits && kind < USP_PART_COUNT; kind++) {
            const usp_image_file *file = usp_module_part(module, kind);
            usp_range next;
            suits = !file ||
                    !usp_image_next_function(&file->image, file->image.base + offset - 1, &next) ||
                    next.start != file->image.base + offset;
        }
    }
    usp_unpin(&pin);
    return suits;
}

bool usp_is_candidate(const usp_walker *walker, uint64_t slot, uint64_t value,
                      usp_return_site *site) {
    return usp_may_be_return(walker, value, site) &&
           (site->kind == USP_RETURN_CALLED ||
            suits_missing_code(walker, slot, value & walker->space->address_mask));
}

/* How many words from the sp up may be looked at. */
static uint64_t words_above(const usp_walker *walker, uint64_t most) {
    const usp_stack *stack = &walker->stack;
    uint64_t sp = usp_walker_sp(walker);
    /* What follows a coroutine's stack may be anyone's, and be unmapped at any time. */
    bool is_bounded = (stack->is_whole || stack->can_grow) && usp_stack_holds(stack, sp, 0);
    return is_bounded ? usp_min(most, (stack->end - sp) / walker->arch->word_size) : most;
}

/* Whether the word that `found` has applied its rule to may be a return address. */
static bool judge(usp_walker *walker, candidate *found) {
    walker->cost++;
    if (!usp_is_candidate(walker, slot_of(walker, &found->caller), found->caller.pc, &found->site))
        return false;
    found->fit = usp_call_fit(walker, &found->site, usp_walker_query(walker), &found->entry);
    return true;
}

static bool try_candidate(usp_walker *walker, candidate *found) {
    usp_stop failure;
    return usp_apply(walker, &found->caller, &failure) && judge(walker, found);
}

/* Moves `found` on from its present sp bias to the next candidate, before the bias `end`. */
static bool next_candidate(usp_walker *walker, candidate *found, uint64_t end) {
    usp_caller *caller = &found->caller;
    for (usp_stop failure; caller->sp_bias < end && usp_apply(walker, caller, &failure);
         caller->sp_bias += walker->arch->word_size)
        if (judge(walker, found))
            return true;
    return false;
}

/* A rule has narrowed its candidates down so far that an unlikely one will do. */
static usp_fit least_fit(const usp_caller *caller) {
    return caller->trust == USP_TRUST_SCAN ? USP_FIT_POSSIBLE : USP_FIT_UNLIKELY;
}

typedef struct {
    bool is_refuted;
    bool is_whole;   /* It reached the outermost frame, or went on for long enough. */
    unsigned length; /* Of the steps that held. */
} path;

/* Unwinds a copy of the walker from a candidate, by tables and analysis alone. */
static USP_NOINLINE path follow_path(usp_walker *walker, const usp_caller *first) {
    enum { LONG_ENOUGH = 24 };
    usp_walker trial = *walker;
    trial.flags |= USP_WALK_NO_SCAN | USP_WALK_NO_FRAME_POINTERS | USP_WALK_TRIAL;
    usp_commit(&trial, first);
    path followed = {0};
    for (; followed.length < LONG_ENOUGH; followed.length++) {
        usp_query callee = usp_walker_query(&trial);
        usp_stop_reason reason = usp_step(&trial);
        walker->cost++;
        if (reason) {
            followed.is_refuted = reason == USP_STOP_BAD_UNWIND_INFO ||
                                  reason == USP_STOP_NO_PROGRESS ||
                                  reason == USP_STOP_MEMORY_UNREADABLE;
            followed.is_whole = reason == USP_STOP_COMPLETE || reason == USP_STOP_GUESSED;
            followed.length += followed.is_whole;
            break;
        }
        if (!usp_walker_query(&trial).after_call)
            continue;
        uint64_t entry;
        usp_return_site site = usp_check_return(&trial, usp_walker_pc(&trial));
        followed.is_refuted = site.kind < USP_RETURN_GENERATED ||
                              usp_call_fit(&trial, &site, callee, &entry) < least_fit(first);
        if (followed.is_refuted)
            break;
    }
    followed.is_whole |= followed.length == LONG_ENOUGH;
    return followed;
}

/* A second walker does not fit a signal stack, and a trial's own choices need no trials. */
static bool can_follow_paths(const usp_walker *walker) {
    return usp_may_block(walker) && !(walker->flags & USP_WALK_TRIAL);
}

/* The nearest candidate that nothing speaks against; failing that, the one with the longest path,
 * since the stack may really be damaged further up. */
static bool find_anchor(usp_walker *walker, candidate next, uint64_t end, candidate *anchor) {
    const usp_os_ops *os = usp_os_of(walker->space);
    unsigned longest = 1;
    for (unsigned paths = 0; paths < MOST_PATHS && next_candidate(walker, &next, end);
         next.caller.sp_bias += walker->arch->word_size) {
        if (os->begins_thread && os->begins_thread(walker, next.caller.pc, next.caller.cfa)) {
            *anchor = next;
            return true;
        }
        if (next.fit == USP_FIT_ELSEWHERE)
            continue;
        path followed = can_follow_paths(walker) ? follow_path(walker, &next.caller) : (path){0};
        if (next.site.kind == USP_RETURN_UNSEEN && (!followed.length || followed.is_refuted))
            continue;
        paths++;
        followed.is_refuted |= next.fit < least_fit(&next.caller) && !followed.is_whole;
        unsigned merit = followed.length + (next.fit == USP_FIT_CERTAIN ? 2 : 0);
        if (!followed.is_refuted || merit > longest) {
            *anchor = next;
            longest = merit;
        }
        if (!followed.is_refuted)
            return true;
    }
    return longest > 1;
}

/* Moves `next` to the likeliest caller in missing code below `end`, if there is one. */
static USP_NOINLINE bool find_in_missing_code(usp_walker *walker, candidate *next, uint64_t end,
                                              uint64_t entry) {
    unsigned word = walker->arch->word_size;
    usp_unseen_frames frames = {usp_walker_pc(walker), entry, .words = (uint32_t)(end / word)};
    for (bool goes_on = true; goes_on && next_candidate(walker, next, end);
         next->caller.sp_bias += word)
        goes_on = next->site.kind != USP_RETURN_UNSEEN ||
                  usp_unseen_add(&frames, next->caller.pc, (uint32_t)(next->caller.sp_bias / word));
    const struct usp_unseen_frame *chosen = usp_unseen_choose(&frames);
    next->caller.sp_bias = chosen ? (uint64_t)chosen->word * word : end;
    return next_candidate(walker, next, end);
}

/* The word below the return address is the saved fp if it points on up the stack. Otherwise the
 * function may have left the register alone. */
static void guess_frame_pointer(usp_walker *walker, const usp_caller *caller, usp_rule *rule) {
    const usp_arch *arch = walker->arch;
    uint64_t slot = caller->cfa - 2 * (uint64_t)arch->word_size, saved;
    uint64_t fp = walker->registers.value[arch->fp];
    bool fp_is_above = usp_walker_knows(walker, arch->fp) && fp >= caller->cfa &&
                       usp_stack_holds(&walker->stack, fp, 0);
    if (!fp_is_above && slot >= usp_walker_sp(walker) &&
        usp_walker_load(walker, slot, arch->word_size, &saved) && saved >= caller->cfa)
        usp_rule_set(rule, arch->fp, usp_at(USP_CFA, -2 * arch->word_size));
    else if (!fp_is_above)
        usp_rule_set(rule, arch->fp, (usp_location){0});
}

/* A candidate at the top of the stack, with `rule` as its rule. */
static candidate start_scan(const usp_walker *walker, usp_rule *rule) {
    const usp_arch *arch = walker->arch;
    usp_rule_init(rule, usp_is(arch->sp, arch->word_size));
    usp_rule_set(rule, arch->pc, usp_at(USP_CFA, -arch->word_size));
    return (candidate){
        .caller = {rule, .trust = USP_TRUST_SCAN, .is_guess = true, .needs = USP_RETURN_UNSEEN}};
}

bool usp_scan(usp_walker *walker, usp_rule *rule, usp_caller *caller) {
    unsigned word = walker->arch->word_size;
    candidate next = start_scan(walker, rule), anchor;
    /* A function cannot call itself with an empty frame, so that is only a copy. */
    uint64_t top;
    if (usp_walker_load(walker, usp_walker_sp(walker), word, &top) && top == usp_walker_pc(walker))
        next.caller.sp_bias = word;
    bool has_anchor = find_anchor(
        walker, next,
        word * words_above(walker, usp_may_block(walker) ? ANCHOR_WORDS : SCANNED_WORDS), &anchor);
    uint64_t end = has_anchor ? anchor.caller.sp_bias : word * words_above(walker, SCANNED_WORDS);
    if (find_in_missing_code(walker, &next, end, has_anchor ? anchor.entry : 0))
        *caller = next.caller;
    else if (has_anchor)
        *caller = anchor.caller;
    else
        return false;
    guess_frame_pointer(walker, caller, rule);
    return true;
}

/* Moves `found` to the nearest bias, within a few words of its own, whose call surely led here. */
static bool find_certain_nearby(usp_walker *walker, candidate *found) {
    enum { REACH = 4 };
    uint64_t word = walker->arch->word_size, middle = found->caller.sp_bias;
    for (uint64_t distance = word; distance <= REACH * word; distance += word) {
        const uint64_t biases[] = {middle - distance, middle + distance};
        for (size_t i = 0; i < USP_COUNT(biases); i++) {
            found->caller.sp_bias = biases[i];
            if (try_candidate(walker, found) && !found->caller.is_stale &&
                found->fit == USP_FIT_CERTAIN)
                return true;
        }
    }
    return false;
}

void usp_choose_frame_size(usp_walker *walker, usp_caller *caller) {
    const usp_rule *rule = caller->rule;
    if (!(rule->flags & USP_RULE_DERIVED) && (walker->flags & USP_WALK_NO_SCAN))
        return;
    unsigned word = walker->arch->word_size;
    uint64_t end = caller->sp_bias + (rule->search_words + (uint64_t)1) * word;
    candidate next = {.caller = *caller}, best = next;
    bool is_found = rule->search_words
                        ? find_anchor(walker, next, end, &best)
                        : try_candidate(walker, &best) && best.fit != USP_FIT_ELSEWHERE;
    /* The rule has narrowed the range so far that the first address of missing code will do. */
    for (end = is_found ? best.caller.sp_bias : end; next_candidate(walker, &next, end);
         next.caller.sp_bias += word) {
        if (next.site.kind == USP_RETURN_UNSEEN) {
            best = next;
            is_found = true;
            break;
        }
    }
    if (!is_found && !((rule->flags & USP_RULE_DERIVED) && find_certain_nearby(walker, &best)))
        return;
    if (best.caller.sp_bias == caller->sp_bias)
        return;
    caller->sp_bias = best.caller.sp_bias;
    caller->is_guess = caller->trust == USP_TRUST_CFI || best.fit != USP_FIT_CERTAIN;
    caller->trust = caller->trust == USP_TRUST_CFI ? USP_TRUST_SCAN : caller->trust;
}

bool usp_find_stand_in(usp_walker *walker, usp_caller *caller) {
    unsigned size = walker->arch->word_size;
    uint64_t sp = usp_walker_sp(walker), reach = (uint64_t)SCANNED_WORDS * size, found_sp = 0,
             value;
    for (uint64_t slot = sp; slot - sp < reach && usp_stack_holds(&walker->stack, slot, size);
         slot += size) {
        candidate next = {.caller = {caller->rule, .stand_in = slot}};
        if (!usp_walker_load(walker, slot, size, &value) || value <= slot || value - sp >= reach ||
            !try_candidate(walker, &next) || next.caller.sp <= slot || !next.caller.is_anchored ||
            next.fit != USP_FIT_CERTAIN)
            continue;
        if (found_sp && found_sp != next.caller.sp) /* One is left over from an earlier call. */
            return false;
        found_sp = next.caller.sp;
        caller->stand_in = slot;
    }
    return found_sp;
}

/* A skipped frame has left its return address between the sp and the record. */
usp_skip usp_chain_skips(usp_walker *walker, uint64_t fp) {
    usp_rule rule;
    candidate next = start_scan(walker, &rule), record = next, anchor;
    uint64_t word = walker->arch->word_size, end = fp - usp_walker_sp(walker);
    record.caller.sp_bias = end + word;
    bool has_record = try_candidate(walker, &record);
    if (!has_record && record.site.kind == USP_RETURN_UNSEEN)
        return USP_SKIPS; /* It is no record at all. */
    if (has_record && record.fit == USP_FIT_CERTAIN)
        return USP_SKIPS_NOTHING;
    usp_skip skip = end > SCANNED_WORDS * word ? USP_MAY_SKIP : USP_SKIPS_NOTHING;
    end = usp_min(end, SCANNED_WORDS * word);
    if (can_follow_paths(walker) && find_anchor(walker, next, end, &anchor))
        return USP_SKIPS;
    for (; next_candidate(walker, &next, end); next.caller.sp_bias += word) {
        /* The function that the pc is in starts no earlier than any call's target before the pc. */
        bool is_nearer = next.fit >= USP_FIT_LIKELY &&
                         (record.fit < USP_FIT_LIKELY || next.entry > record.entry);
        if (!can_follow_paths(walker) && is_nearer)
            return USP_SKIPS;
        if (next.fit != USP_FIT_ELSEWHERE)
            skip = USP_MAY_SKIP;
    }
    return has_record && record.fit == USP_FIT_ELSEWHERE ? USP_MAY_SKIP : skip;
}
