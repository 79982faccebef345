/* Putting trust and stop reasons into words. */
#include "base/text.h"
#include "unwind/os/os.h"
#include "unwind/validate.h"

#include <inttypes.h>

const char *usp_trust_name(usp_trust trust) {
    static const char *const names[] = {
        [USP_TRUST_CONTEXT] = "context",
        [USP_TRUST_RUNTIME] = "runtime",
        [USP_TRUST_CFI] = "cfi",
        [USP_TRUST_ANALYSIS] = "analysis",
        [USP_TRUST_FRAME_POINTER] = "frame-pointer",
        [USP_TRUST_SCAN] = "scan",
    };
    return trust < USP_COUNT(names) ? names[trust] : "unknown";
}

const char *usp_stop_reason_name(usp_stop_reason reason) {
    static const char *const names[] = {
        [USP_STOP_NONE] = "none",
        [USP_STOP_COMPLETE] = "complete",
        [USP_STOP_FRAME_LIMIT] = "frame-limit",
        [USP_STOP_MEMORY_UNREADABLE] = "memory-unreadable",
        [USP_STOP_STACK_COPY_ENDED] = "stack-copy-ended",
        [USP_STOP_NO_MODULE] = "no-module",
        [USP_STOP_NO_UNWIND_INFO] = "no-unwind-info",
        [USP_STOP_BAD_UNWIND_INFO] = "bad-unwind-info",
        [USP_STOP_NO_PROGRESS] = "no-progress",
        [USP_STOP_BAD_ARGUMENT] = "bad-argument",
        [USP_STOP_GUESSED] = "guessed",
    };
    return reason < USP_COUNT(names) ? names[reason] : "unknown";
}

static void add_missing_tables(usp_text *text, const usp_space *space, const usp_module *module) {
    const usp_module_info *info = &module->info;
    const usp_part *part = &module->parts[USP_FILE_IMAGE];
    const usp_image_file *file = usp_module_part(module, USP_FILE_IMAGE);
    const usp_os_ops *os = usp_os_of(space);
    const char *why = os->why_unavailable ? os->why_unavailable(info->path) : NULL;
    const char *id = *info->code_id ? info->code_id : info->debug_id;
    bool is_missing = atomic_load(&part->is_settled) && part->problem;
    if (info->format == USP_FORMAT_RUNTIME)
        usp_text_add(
            text, "the generated code has no rules. Register it with tables or a step callback.");
    else if (is_missing && why)
        usp_text_add(text, "the binary is not available: %s.", why);
    else if (is_missing)
        usp_text_add(
            text,
            "the binary is not available: %s. Put %s%s%s, or its symbol file, in a search folder.",
            part->problem, info->name, *id ? " with id " : "", id);
    else if (file && file->image.problem)
        usp_text_add(
            text,
            "there is no unwind table for this address: %s. Supply an intact copy of the binary.",
            file->image.problem);
    else
        usp_text_add(text, "no unwind table covers this address. Build it with unwind tables, or "
                           "supply its debug file.");
}

static bool has_table_at(const usp_module *module, uint64_t address) {
    const usp_image_file *file = usp_module_part(module, USP_FILE_IMAGE);
    uint64_t linked = file ? address - module->info.base + file->image.base : 0;
    usp_range function;
    return file && usp_image_function_at(&file->image, linked, &function);
}

static void add_reason(usp_text *text, const usp_space *space, const usp_stop *stop,
                       const usp_module *module) {
    const usp_error *problem = module ? usp_module_file_problem(module) : NULL;
    problem = problem ? problem : usp_file_problem(space->memory.storage);
    if (problem && stop->reason != USP_STOP_COMPLETE && stop->reason != USP_STOP_FRAME_LIMIT) {
        usp_text_add(text, "a file can no longer be read: %s.", problem->message);
        return;
    }
    if (stop->table) {
        usp_text_add(text,
                     "its %s cannot be read at offset 0x%" PRIx64 ": %s. Supply an intact "
                     "copy of the binary.",
                     stop->table, stop->address, stop->cause);
        return;
    }
    switch (stop->reason) {
    case USP_STOP_COMPLETE:
        usp_text_add(text, "this is the outermost frame.");
        break;
    case USP_STOP_GUESSED:
        usp_text_add(text, "the caller had to be guessed");
        if (module)
            usp_text_add(text, ", because ");
        if (module && has_table_at(module, stop->address))
            usp_text_add(text, "its table leads to no return address. Either the stack has been "
                               "overwritten, or `unspool check` will find the table at fault.");
        else if (module)
            add_missing_tables(text, space, module);
        else
            usp_text_add(text, ".");
        break;
    case USP_STOP_FRAME_LIMIT:
        usp_text_add(text, "%s.",
                     stop->cause ? stop->cause
                                 : "the limit on frames was reached. Raise it to see the rest");
        break;
    case USP_STOP_MEMORY_UNREADABLE:
        usp_text_add(text, "the memory at 0x%" PRIx64 " cannot be read, or is not in the dump.",
                     stop->address);
        break;
    case USP_STOP_STACK_COPY_ENDED:
        usp_text_add(text,
                     "the caller is at 0x%" PRIx64 ", past the end of the stack copy. Copy "
                     "more of the stack.",
                     stop->address);
        break;
    case USP_STOP_NO_MODULE:
        usp_text_add(text, "no module covers this address. If it is generated code, register its "
                           "range or have it keep frame pointers.");
        break;
    case USP_STOP_NO_UNWIND_INFO:
        if (stop->cause || !module)
            usp_text_add(text, "%s.", stop->cause ? stop->cause : "there is no unwind table");
        else
            add_missing_tables(text, space, module);
        break;
    case USP_STOP_BAD_UNWIND_INFO:
    case USP_STOP_NO_PROGRESS:
        usp_text_add(text, "%s", stop->cause ? stop->cause : "the step cannot be believed");
        if (stop->address)
            usp_text_add(text, " (0x%" PRIx64 ")", stop->address);
        usp_text_add(text, ". Unless this is a fiber's first frame, %s.",
                     stop->cause == usp_returns_to_zero
                         ? "the stack has probably been overwritten"
                         : "`unspool check` tells whether the table is at fault");
        break;
    default:
        usp_text_add(text, "the walk has not ended.");
    }
}

size_t usp_stop_describe(usp_space *space, const usp_stop *stop, char *buffer, size_t size) {
    usp_text text = usp_text_in(buffer, size);
    bool is_guessed = stop->reason == USP_STOP_GUESSED;
    uint64_t pc = is_guessed ? stop->address : stop->pc;
    uint64_t address = pc - (!is_guessed && (stop->flags & USP_FRAME_AFTER_CALL));
    if (!space || stop->reason == USP_STOP_BAD_ARGUMENT) {
        usp_text_add(&text, "The walk could not start, because %s.",
                     space && stop->cause ? stop->cause : usp_without_space);
        return text.length;
    }
    usp_module *module = usp_space_module_at(space, address);
    usp_text_add(&text, "At 0x%" PRIx64, pc);
    if (module)
        usp_text_add(&text, " (%s+0x%" PRIx64 ")", module->info.name, pc - module->info.base);
    usp_text_add(&text, ", ");
    add_reason(&text, space, stop, module);
    usp_module_release(module);
    return text.length;
}
