#include "unwind/lookup.h"

#include "analysis/analysis.h"
#include "unwind/os/os.h"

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

static bool is_rule(usp_lookup lookup) {
    return lookup <= USP_LOOKUP_ASSUMED_LEAF;
}

static usp_lookup ask_image(const usp_image *image, const question *asked, usp_found_rule *out) {
    const usp_front_end *source = NULL;
    usp_lookup lookup =
        usp_image_find_rule(image, query_in(image, asked), asked->bookmark, &out->answer, &source);
    out->work += out->answer.work;
    if (is_rule(lookup)) {
        usp_move_answer(&out->answer, asked->base - image->base);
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
    usp_move_answer(&out->answer, asked->base - file->image.base);
    out->source = "analysis";
    return true;
}

static void start(usp_found_rule *out) {
    memset(&out->source, 0, sizeof *out - offsetof(usp_found_rule, source));
    out->reason = USP_STOP_NO_UNWIND_INFO;
    out->answer.bookmark = NULL;
    out->answer.row_start = 0;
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
    bool is_sure = is_exact || ask_analyser(asked, out);
    out->has_rule = is_sure || is_rule(lookup);
    out->is_body_only = lookup == USP_LOOKUP_BODY_ONLY;
    out->is_doubtful = out->is_body_only && !is_sure;
    out->is_final = !asked->left_work && !out->is_doubtful;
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

/* Out of line, so that the second rule is not on the stack while tables are read. */
static USP_NOINLINE bool take_trampoline(const usp_pc_info *info, usp_query query,
                                         usp_found_rule *out) {
    usp_rule rule;
    if (!usp_os_trampoline(info, query, &rule))
        return false;
    out->answer.rule = rule;
    out->answer.row_start = 0;
    out->source = "trampoline";
    return true;
}

/* The code at a program's or loader's entry point soon makes its last call. */
static bool is_in_entry(const question *asked) {
    enum { LONGEST_ENTRY = 96 };
    const usp_image *image = asked->binary;
    if (!image || !image->entry)
        return false;
    usp_range next;
    uint64_t pc = query_in(image, asked).pc;
    return pc - image->entry < LONGEST_ENTRY &&
           !(usp_image_next_function(image, image->entry, &next) && next.start > image->entry &&
             next.start < pc);
}

static bool ask_about_generated(const usp_space *space, const question *asked,
                                usp_found_rule *out) {
    uint32_t flags = asked->flags & (USP_WALK_MAY_BLOCK | USP_WALK_NO_ANALYSIS);
    if (!space->analyse_generated || flags != USP_WALK_MAY_BLOCK ||
        !space->analyse_generated(space->generated_context, asked->query, &out->answer))
        return false;
    out->source = "analysis";
    return true;
}

static void look_up_in(const usp_pc_info *info, question *asked, usp_found_rule *out) {
    const usp_arch *arch = info->space->arch;
    if (!info->image)
        part_for(asked, USP_FILE_IMAGE);
    else if (info->image->entry)
        out->entry_point = info->image->entry - info->image->base + info->base;
    usp_lookup lookup = ask_binary(asked, out);
    if ((lookup != USP_LOOKUP_FOUND || usp_may_be_trampoline(arch, asked->query, &out->answer)) &&
        take_trampoline(info, asked->query, out)) {
        out->has_rule = out->is_final = true;
        return;
    }
    ask_others(asked, lookup, out);
    bool is_generated = !out->has_rule && info->module && info->module->keeps_frame_pointers;
    if (is_generated && !(out->has_rule = ask_about_generated(info->space, asked, out))) {
        /* At a sampled pc the record may not be linked yet, which the stepper looks into. */
        usp_frame_pointer_rule(arch, &out->answer.rule);
        out->answer.rule.flags = USP_RULE_FRAME_POINTER;
        out->has_rule = asked->query.after_call && !(asked->flags & USP_WALK_NO_FRAME_POINTERS);
    }
    out->is_in_entry =
        (!out->has_rule || (out->answer.rule.flags & USP_RULE_DERIVED)) && is_in_entry(asked);
    out->is_final &= !out->is_in_entry;
}

void usp_look_up_rule(usp_space *space, usp_query query, uint32_t flags, usp_found_rule *out) {
    usp_pc_info info;
    start(out);
    usp_unpin(&out->pin);
    bool is_in_module =
        usp_pc_info_find(&info, space, usp_query_address(query), flags & USP_WALK_MAY_BLOCK);
    question asked = {info.module, info.image, info.base, query, flags, NULL, false};
    out->pin = info.pin;
    out->is_unloadable = info.is_unloadable;
    if (!is_in_module) {
        out->reason = USP_STOP_NO_MODULE;
        out->has_rule = take_trampoline(&info, query, out);
    } else if (info.module && info.module->step) {
        out->runtime = info.module;
    } else {
        look_up_in(&info, &asked, out);
        usp_clip_row(&info, &out->answer);
    }
    usp_release_loaded(info.loaded);
    bool is_unprepared = asked.left_work && !out->is_final;
    if (is_unprepared || (!is_in_module && space->host))
        usp_space_note_missed(space, query);
    if (is_unprepared && !out->cause)
        out->cause = "its code has not been prepared. Call usp_space_prepare_missed outside the "
                     "signal handler";
}
