#include "unwind/lookup.h"

#include "analysis/analysis.h"

#include <inttypes.h>

/* One question, and the module that it is put to. */
typedef struct {
    usp_module *module;      /* NULL for a library that only the loader knows of. */
    const usp_image *binary; /* NULL if it is not at hand. */
    uint64_t base;
    usp_query query;
    uint32_t flags;
    usp_bookmark *bookmark; /* Or NULL. */
    bool left_work;         /* Something that could have answered was not ready. */
} question;

static usp_image_file *part_for(question *asked, usp_file_kind kind) {
    usp_module *module = asked->module;
    if (module && (asked->flags & USP_WALK_MAY_BLOCK))
        usp_module_load_part(module, kind);
    bool is_settled = module && atomic_load(&module->parts[kind].is_settled);
    asked->left_work |= !is_settled;
    return is_settled ? module->parts[kind].file : NULL;
}

static usp_query query_in(const usp_image *image, const question *asked) {
    return (usp_query){asked->query.pc - asked->base + image->base, asked->query.after_call};
}

static void move_to_mapping(usp_answer *answer, const usp_image *image, const question *asked) {
    uint64_t bias = asked->base - image->base;
    answer->function.start += bias;
    answer->function.end += bias;
    answer->row_end += answer->row_end ? bias : 0;
}

static bool is_rule(usp_lookup lookup) {
    return lookup <= USP_LOOKUP_ASSUMED_LEAF;
}

static usp_lookup ask_image(const usp_image *image, const question *asked, usp_found_rule *out) {
    const usp_front_end *source = NULL;
    usp_lookup lookup =
        usp_image_find_rule(image, query_in(image, asked), asked->bookmark, &out->answer, &source);
    out->work += out->answer.work;
    if (is_rule(lookup)) {
        move_to_mapping(&out->answer, image, asked);
        out->source = source->name;
    } else if (lookup != USP_LOOKUP_NONE && !out->cause) {
        out->reason =
            lookup == USP_LOOKUP_DAMAGED ? USP_STOP_BAD_UNWIND_INFO : USP_STOP_MEMORY_UNREADABLE;
        out->cause = out->answer.problem;
        out->problem_offset = out->answer.problem_offset;
        out->source = source->name;
    }
    return lookup;
}

static usp_lookup ask_symbol_files(question *asked, usp_found_rule *out) {
    for (usp_file_kind kind = 0; kind < USP_PART_COUNT; kind++) {
        /* If the binary was read in place, its file may have a .debug_frame besides. */
        const usp_image_file *file = part_for(asked, kind);
        usp_lookup lookup = file && &file->image != asked->binary
                                ? ask_image(&file->image, asked, out)
                                : USP_LOOKUP_NONE;
        if (is_rule(lookup))
            return lookup;
    }
    return USP_LOOKUP_NONE;
}

/* Leaves the answer alone unless it finds a rule. */
static bool ask_analyser(question *asked, usp_found_rule *out) {
    if ((asked->flags & USP_WALK_NO_ANALYSIS) || (asked->binary && !usp_can_analyse(asked->binary)))
        return false;
    usp_image_file *file = part_for(asked, USP_FILE_IMAGE);
    if (!file || !usp_can_analyse(&file->image))
        return false;
    usp_query query = query_in(&file->image, asked);
    usp_verdict verdict = asked->flags & USP_WALK_MAY_BLOCK
                              ? usp_derive_rule(&file->analysis, query, &out->answer)
                              : usp_find_derived_rule(&file->analysis, query, &out->answer);
    asked->left_work |= verdict == USP_VERDICT_PENDING;
    if (verdict != USP_VERDICT_RULE)
        return false;
    move_to_mapping(&out->answer, &file->image, asked);
    out->source = "analysis";
    return true;
}

static void start(usp_found_rule *out) {
    memset(&out->source, 0, sizeof *out - offsetof(usp_found_rule, source));
    out->reason = USP_STOP_NO_UNWIND_INFO;
    out->answer.bookmark = NULL;
}

static usp_lookup ask_binary(const question *asked, usp_found_rule *out) {
    bool can_ask = asked->binary && !(asked->flags & USP_WALK_NO_TABLES);
    return can_ask ? ask_image(asked->binary, asked, out) : USP_LOOKUP_NONE;
}

/* Goes on from what the binary's own tables said. */
static void ask_others(question *asked, usp_lookup lookup, usp_found_rule *out) {
    if (!is_rule(lookup) && !(asked->flags & USP_WALK_NO_TABLES))
        lookup = ask_symbol_files(asked, out);
    bool is_exact =
        lookup == USP_LOOKUP_FOUND || (lookup == USP_LOOKUP_BODY_ONLY && asked->query.after_call);
    out->has_rule = is_exact || ask_analyser(asked, out) || is_rule(lookup);
    out->is_body_only = lookup == USP_LOOKUP_BODY_ONLY;
    out->is_final = !asked->left_work;
}

void usp_look_up_in_module(usp_module *module, usp_query query, uint32_t flags,
                           usp_bookmark *bookmark, usp_found_rule *out) {
    question asked = {.module = module,
                      .base = module->info.base,
                      .query = query,
                      .flags = flags,
                      .bookmark = bookmark};
    const usp_image_file *file = part_for(&asked, USP_FILE_IMAGE);
    asked.binary = file ? &file->image : NULL;
    start(out);
    ask_others(&asked, ask_binary(&asked, out), out);
}

usp_status usp_fail_long_table(const usp_module *module, uint64_t address, usp_error *error) {
    return usp_fail(error, USP_ERROR_LIMIT,
                    "%s: at 0x%" PRIx64 " a function's table is past the limit for going through "
                    "all its rows; each can still be asked for by its address",
                    module->info.name, address);
}

/* A trampoline is entered at its first byte, so as a return address it is looked up in whatever
 * precedes it. And the tables of arm64 kernels describe only part of a signal frame. */
static bool may_be_trampoline(const usp_arch *arch, const question *asked, usp_lookup lookup,
                              const usp_answer *answer) {
    if (lookup != USP_LOOKUP_FOUND)
        return true;
    return answer->function.end == asked->query.pc ||
           ((answer->rule.flags & USP_RULE_SIGNAL_FRAME) &&
            !usp_rule_find(&answer->rule, arch->sp));
}

/* makecontext plants the address of a function, which its table marks as outermost on x86. */
static bool begins_outermost_function(const question *asked, usp_found_rule *out) {
    question at_pc = *asked;
    at_pc.query.after_call = false;
    out->is_planted = ask_binary(&at_pc, out) == USP_LOOKUP_FOUND &&
                      out->answer.function.start == asked->query.pc;
    return out->is_planted && (out->answer.rule.flags & USP_RULE_OUTERMOST);
}

/* Go begins each goroutine's stack with the address one byte into runtime.goexit, whose table does
 * not say that it is outermost. No call is that short, so nothing else returns to such a place. */
static USP_NOINLINE bool is_goroutine_exit(const usp_place *place, usp_query query,
                                           const usp_answer *answer) {
    enum { NOP = 0x90, CALL = 0xe8 };
    uint8_t code[2];
    return query.after_call && query.pc == answer->function.start + 1 &&
           usp_place_read_code(place, query.pc - 1, code, sizeof code) == sizeof code &&
           code[0] == NOP && code[1] == CALL;
}

/* Out of line, so that the second rule is not on the stack while tables are read. */
static USP_NOINLINE bool take_trampoline(const usp_place *place, usp_query query,
                                         usp_found_rule *out) {
    usp_rule rule;
    if (!usp_place_trampoline(place, query, &rule))
        return false;
    out->answer.rule = rule;
    out->source = "trampoline";
    return true;
}

static uint64_t distance_past_entry(const question *asked) {
    const usp_image *image = asked->binary;
    usp_range next;
    uint64_t pc = image ? query_in(image, asked).pc : 0;
    if (!image || !image->entry || pc < image->entry ||
        (usp_image_next_function(image, image->entry, &next) && next.start > image->entry &&
         next.start < pc))
        return 0;
    return pc - image->entry + 1;
}

void usp_look_up_rule(usp_space *space, usp_query query, uint32_t flags, usp_found_rule *out) {
    usp_place place;
    start(out);
    usp_unpin(&out->pin);
    bool is_in_module =
        usp_place_find(&place, space, usp_query_address(query), flags & USP_WALK_MAY_BLOCK);
    out->pin = place.pin;
    if (!is_in_module) {
        out->reason = USP_STOP_NO_MODULE;
        out->has_rule = take_trampoline(&place, query, out);
        if (space->host)
            usp_space_note_missed(space, query);
        return;
    }
    if (place.module && place.module->step) {
        out->runtime = place.module;
        return;
    }
    if (place.is_unloadable)
        out->key_delta = usp_window_of(space, &place.listing).delta;
    question asked = {place.module, place.image, place.base, query, flags, NULL, false};
    if (!place.image)
        part_for(&asked, USP_FILE_IMAGE);
    usp_lookup lookup = ask_binary(&asked, out);
    if ((may_be_trampoline(space->arch, &asked, lookup, &out->answer) &&
         take_trampoline(&place, query, out)) ||
        (lookup == USP_LOOKUP_NONE && query.after_call && begins_outermost_function(&asked, out))) {
        out->has_rule = out->is_final = true;
        return;
    }
    ask_others(&asked, lookup, out);
    if (out->has_rule && is_goroutine_exit(&place, query, &out->answer))
        usp_outermost_rule(space->arch, &out->answer.rule);
    if (!out->has_rule && place.module && place.module->keeps_frame_pointers) {
        /* At a sampled pc the record may not be linked yet, which the stepper looks into. */
        usp_frame_pointer_rule(space->arch, &out->answer.rule);
        out->answer.rule.flags = USP_RULE_FRAME_POINTER;
        out->has_rule = query.after_call && !(flags & USP_WALK_NO_FRAME_POINTERS);
    }
    if (!out->has_rule || (out->answer.rule.flags & USP_RULE_DERIVED))
        out->past_entry = distance_past_entry(&asked);
    out->is_final &= !out->past_entry || out->past_entry > USP_LONGEST_ENTRY;
    if (!asked.left_work)
        return;
    usp_space_note_missed(space, query);
    if (!out->cause)
        out->cause = "its code has not been prepared: call usp_space_prepare_missed outside the "
                     "signal handler, or usp_space_prepare_module beforehand";
}
