/* Listing a module's rules. */
#include "analysis/analysis.h"
#include "arch/lift.h"
#include "base/blocking.h"
#include "base/out_of_memory.h"
#include "inspect/rule_text.h"
#include "unwind/lookup.h"

#include <unspool/rules.h>

USP_LINKS_BLOCKING_PARTS;

typedef struct {
    usp_module *module;
    const usp_arch *arch;
    uint32_t flags;
    usp_rule_row_fn visit;
    void *context;
    void *decoder; /* Where instructions vary in length, if this build has one. */
    bool is_stopped;
    usp_status status;
    usp_error *error;
    usp_bookmark bookmark;
    uint64_t debt;
    usp_rule_row row; /* Held back while later addresses extend it. */
    char rule[2048];
} listing;

static void flush(listing *list) {
    if (list->row.end > list->row.start && !list->is_stopped)
        list->is_stopped = list->visit(list->context, &list->row) != 0;
    list->row.end = list->row.start;
}

static void add_row(listing *list, usp_range range, const usp_found_rule *found) {
    char rule[sizeof list->rule];
    usp_text text = usp_text_in(rule, sizeof rule);
    if (found->has_rule)
        usp_text_add_rule(&text, list->arch, &found->answer.rule);
    bool is_in_function = found->has_rule && usp_range_holds(found->answer.function, range.start);
    usp_range function = is_in_function ? found->answer.function : (usp_range){0};
    const char *problem = found->has_rule ? ""
                          : found->cause  ? found->cause
                                          : "no table or analysis gives a rule";
    const char *source = found->source ? found->source : "none";
    usp_rule_row *row = &list->row;
    if (row->end == range.start && row->end > row->start && row->source == source &&
        row->problem == problem && row->function_start == function.start &&
        strcmp(list->rule, rule) == 0) {
        row->end = range.end;
        return;
    }
    flush(list);
    memcpy(list->rule, rule, sizeof rule);
    *row = (usp_rule_row){sizeof *row,  0,      range.start, range.end, function.start,
                          function.end, source, list->rule,  problem};
}

/* A damaged entry can be so long that its end wraps around. */
static uint64_t end_after(uint64_t address, uint64_t end) {
    return end > address ? end : UINT64_MAX;
}

/* Where the next entry of any table begins, or else where the one that holds `address` ends. */
static uint64_t next_boundary(const listing *list, uint64_t address) {
    uint64_t next = UINT64_MAX;
    for (usp_file_kind kind = 0; kind < USP_PART_COUNT; kind++) {
        const usp_image_file *file = usp_module_part(list->module, kind);
        uint64_t bias = file ? list->module->info.base - file->image.base : 0;
        usp_range function;
        if (!file || !usp_image_next_function(&file->image, address - bias, &function))
            continue;
        uint64_t boundary = function.start > address - bias ? function.start : function.end;
        next = usp_min(next, end_after(address, boundary + bias));
    }
    return next;
}

/* .pdata finds epilogues in the code, so it must not be asked in the middle of an instruction. */
static uint64_t next_instruction(const listing *list, uint64_t address,
                                 const usp_found_rule *found) {
    const usp_image_file *file = usp_module_part(list->module, USP_FILE_IMAGE);
    uint64_t offset = address - list->module->info.base;
    enum { LOOK_AHEAD = 256 }; /* A lifter may take several instructions as one. */
    usp_span code =
        file ? usp_image_bytes(&file->image, file->image.base + offset, LOOK_AHEAD) : (usp_span){0};
    if (!list->decoder || !code.size || !found->has_rule || found->answer.row_end)
        return address + list->arch->instruction_alignment;
    usp_instruction instruction = {.via = USP_ZERO};
    usp_lifter_for(list->arch)->lift(list->decoder, code, (uint32_t)offset, &instruction);
    return usp_min(address + instruction.length, found->answer.function.end);
}

static void list_range(listing *list, uint64_t address, uint64_t end, bool has_code) {
    const usp_image_file *file = usp_module_part(list->module, USP_FILE_IMAGE);
    bool can_analyse =
        has_code && usp_can_analyse(&file->image) && !(list->flags & USP_WALK_NO_ANALYSIS);
    while (address < end && !list->is_stopped) {
        usp_found_rule found;
        usp_oom_mark mark = usp_mark_oom();
        usp_look_up_in_module(list->module, (usp_query){address, false}, list->flags,
                              &list->bookmark, &found);
        if (usp_oom_since(mark)) {
            list->status = usp_fail_no_memory(list->error);
            list->is_stopped = true;
            return;
        }
        if (!usp_is_work_bounded(&list->debt, found.work)) {
            flush(list);
            list->status = usp_fail_long_table(list->module, address, list->error);
            list->is_stopped = true;
            return;
        }
        uint64_t next = next_instruction(list, address, &found);
        if (found.has_rule && found.answer.row_end)
            next = usp_max(next, end_after(address, found.answer.row_end));
        else if (!found.has_rule && !can_analyse)
            next = usp_max(next, next_boundary(list, address));
        next = usp_min(usp_max(next, address + 1), end);
        if (found.has_rule || has_code)
            add_row(list, (usp_range){address, next}, &found);
        address = next;
    }
    flush(list);
}

usp_status usp_module_each_rule(usp_module *module, uint64_t start, uint64_t end, uint32_t flags,
                                usp_rule_row_fn visit, void *context, usp_error *error) {
    usp_status status = usp_module_load(module, error);
    if (status != USP_OK)
        return status;
    listing list = {.module = module,
                    .arch = usp_arch_for(module->info.cpu),
                    .flags = flags | USP_WALK_MAY_BLOCK,
                    .visit = visit,
                    .context = context,
                    .error = error};
    if (!list.arch)
        return usp_fail(error, USP_ERROR_UNSUPPORTED, "%s: its CPU is not known",
                        module->info.name);
    const usp_lifter *lifter = usp_lifter_for(list.arch);
    usp_oom_mark mark = usp_mark_oom();
    list.decoder = lifter && lifter->open ? lifter->open(list.arch) : NULL;
    if (usp_oom_since(mark))
        return usp_fail_no_memory(error);
    start = usp_max(start, module->info.base);
    end = usp_min(end, module->info.base + module->info.length);
    const usp_image_file *file = usp_module_part(module, USP_FILE_IMAGE);
    if (!file || !file->image.segment_count)
        list_range(&list, start, end, false);
    for (size_t i = 0; file && i < file->image.segment_count; i++) {
        const usp_segment *segment = &file->image.segments[i];
        usp_range code = usp_image_code_in(&file->image, segment);
        uint64_t bias = module->info.base - file->image.base;
        if (segment->stored.size)
            code.end = usp_min(code.end, segment->address + segment->stored.size);
        if (code.end)
            list_range(&list, usp_max(start, code.start + bias), usp_min(end, code.end + bias),
                       segment->stored.size > 0);
    }
    if (lifter && list.decoder)
        lifter->close(list.decoder);
    const usp_error *problem = usp_module_file_problem(module);
    return problem ? usp_fail_as(error, problem) : list.status;
}
