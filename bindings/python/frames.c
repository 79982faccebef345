#include "frames.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static void append(frame_run *run, const char *bytes, size_t size) {
    if (size > run->capacity - run->size) {
        size_t capacity = 2 * (run->size + size) + 2048;
        char *text = realloc(run->text, capacity);
        if (!text) {
            run->has_failed = true;
            return;
        }
        run->text = text;
        run->capacity = capacity;
    }
    memcpy(run->text + run->size, bytes, size);
    run->size += size;
}

/* In decimal, followed by `end`. */
static void append_number(frame_run *run, uint64_t number, char end) {
    char digits[24], *start = digits + sizeof digits;
    *--start = end;
    do
        *--start = (char)('0' + number % 10);
    while (number /= 10);
    append(run, start, (size_t)(digits + sizeof digits - start));
}

static void append_string(frame_run *run, const char *string) {
    append(run, "=", 1);
    append(run, string ? string : "", string ? strlen(string) + 1 : 1);
}

static void append_symbols(frame_run *run, const usp_symbol *symbols, size_t count) {
    for (const usp_symbol *symbol = symbols; symbol < symbols + count; symbol++) {
        append_number(run, symbol->start, ' ');
        append_number(run, symbol->line, ' ');
        append_number(run, symbol->column, ' ');
        append_number(run, symbol->flags, '\0');
        append_string(run, symbol->function);
        append_string(run, symbol->raw_name);
        append_string(run, symbol->file);
    }
}

typedef struct located_frame {
    usp_frame frame;
    usp_module *module;
} located_frame;

static located_frame locate(const usp_cursor *cursor, usp_space *space) {
    located_frame at;
    usp_cursor_frame(cursor, &at.frame);
    at.module = usp_space_module_at(space, at.frame.pc - (at.frame.flags & USP_FRAME_AFTER_CALL));
    return at;
}

static void append_names(frame_run *run, usp_symbolizer *symbolizer, const located_frame *at,
                         const located_frame *caller) {
    usp_symbol symbols[USP_MAX_SYMBOLS];
    uint32_t flags = at->frame.flags & USP_FRAME_AFTER_CALL;
    size_t count =
        usp_symbolize(symbolizer, at->module, at->frame.pc, flags, symbols, USP_MAX_SYMBOLS);
    append_symbols(run, symbols, count);
    /* A guess may have skipped a frame, which would then pass for a tail call. */
    usp_trust trust = caller->frame.trust;
    bool is_exact = trust == USP_TRUST_CFI || trust == USP_TRUST_ANALYSIS;
    if (!count || !caller->module || !is_exact || !(caller->frame.flags & USP_FRAME_AFTER_CALL))
        return;
    count = usp_symbolize_tail_calls(symbolizer, at->module, at->frame.pc, flags, caller->module,
                                     caller->frame.pc, symbols, USP_MAX_SYMBOLS);
    append_symbols(run, symbols, count);
}

/* Frames and names that are missing for want of memory must not pass for all that there is. */
static bool ran_short(const usp_cursor *cursor, usp_symbolizer *symbolizer, usp_module *module) {
    usp_stop stop;
    usp_symbols_info names = {.size = sizeof names};
    usp_cursor_stop(cursor, &stop);
    if (symbolizer && module)
        usp_symbolizer_describe(symbolizer, module, &names);
    return (stop.flags & USP_FRAME_NO_MEMORY) || names.status == USP_ERROR_NO_MEMORY;
}

static void append_frame(frame_run *run, usp_symbolizer *symbolizer, const located_frame *at,
                         const located_frame *caller) {
    append_number(run, at->frame.trust, ' ');
    append_number(run, at->frame.flags, at->module ? ' ' : '\0');
    if (at->module) {
        usp_module_info info = {.size = sizeof info};
        usp_module_describe(at->module, &info);
        append_number(run, at->frame.pc - info.base, '\0');
        append_string(run, info.name);
        if (symbolizer)
            append_names(run, symbolizer, at, caller);
    }
    append(run, "", 1);
}

void frame_run_fill(frame_run *run, usp_cursor *cursor, usp_space *space,
                    usp_symbolizer *symbolizer, size_t count) {
    run->size = run->has_ended = run->has_failed = 0;
    located_frame at = locate(cursor, space);
    size_t room = sizeof run->pcs / sizeof *run->pcs;
    count = count < room ? count : room;
    for (size_t i = 0; i < count && !run->has_ended; i++) {
        run->pcs[i] = at.frame.pc;
        run->sps[i] = at.frame.sp;
        run->has_ended = usp_cursor_step(cursor) != USP_STOP_NONE;
        located_frame caller = run->has_ended ? (located_frame){0} : locate(cursor, space);
        append_frame(run, symbolizer, &at, &caller);
        if (run->has_ended || caller.module != at.module || i + 1 == count)
            run->has_failed |= ran_short(cursor, symbolizer, at.module);
        usp_module_release(at.module);
        at = caller;
    }
    usp_module_release(at.module);
}

void frame_run_free(frame_run *run) {
    free(run->text);
    run->text = NULL;
    run->size = run->capacity = 0;
}
