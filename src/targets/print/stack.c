#include "targets/print/stack.h"

#include <unspool/samples.h>
#include <unspool/self.h>

static size_t slot_of(size_t index) {
    return index < USP_INNERMOST_SHOWN ? index : USP_INNERMOST_SHOWN + index % USP_OUTERMOST_SHOWN;
}

static size_t next_shown(const usp_shown_stack *stack, size_t index) {
    bool skips = index + 1 == USP_INNERMOST_SHOWN && stack->depth > USP_COUNT(stack->frames);
    return skips ? stack->depth - USP_OUTERMOST_SHOWN : index + 1;
}

void usp_take_shown_stack(usp_shown_stack *stack, const usp_registers *registers, uint32_t flags,
                          size_t skipped) {
    enum { DEEPEST = 1 << 24 };
    usp_cursor cursor;
    usp_walk_options options = {.size = sizeof options, .flags = flags};
    stack->depth = 0;
    bool goes_on = usp_cursor_init(&cursor, usp_self_space(), registers, &options) == USP_OK;
    for (; goes_on && stack->depth < DEEPEST; goes_on = !usp_cursor_step(&cursor)) {
        if (skipped)
            skipped--;
        else
            usp_cursor_frame(&cursor, &stack->frames[slot_of(stack->depth++)]);
    }
    usp_cursor_stop(&cursor, &stack->stop);
    stack->stop.reason = goes_on ? USP_STOP_FRAME_LIMIT : stack->stop.reason;
}

static usp_sample_frame locate(const usp_shown_stack *stack, size_t index, usp_module_info *info) {
    const usp_frame *frame = &stack->frames[slot_of(index)];
    usp_sample_frame located;
    usp_locate_frames(usp_self_space(), &frame->pc, 1, frame->flags, &located);
    *info = (usp_module_info){.size = sizeof *info};
    if (located.module)
        usp_module_describe(located.module, info);
    return located;
}

/* Returns the module, if there is one. */
static usp_module *print_place(usp_printer *out, const usp_shown_stack *stack, size_t index) {
    usp_module_info info;
    usp_sample_frame located = locate(stack, index, &info);
    usp_print(out, "  #");
    usp_print_decimal(out, index);
    usp_print(out, index < 10 ? "  " : " ");
    if (located.module) {
        usp_print_escaped(out, info.name);
        usp_print(out, "+");
    }
    usp_print_hex(out, located.offset);
    return located.module;
}

static void end_frame(usp_printer *out, const usp_shown_stack *stack, size_t index) {
    usp_print(out, stack->frames[slot_of(index)].trust == USP_TRUST_SCAN ? " (guessed)\n" : "\n");
    size_t left_out = next_shown(stack, index) - index - 1;
    if (!left_out)
        return;
    usp_print(out, "  ... ");
    usp_print_decimal(out, left_out);
    usp_print(out, " more frames\n");
}

static void print_modules(usp_printer *out, const usp_shown_stack *stack) {
    const usp_module *listed[USP_COUNT(stack->frames)];
    size_t count = 0;
    usp_print(out, "Modules:\n");
    for (size_t i = 0; i < stack->depth; i = next_shown(stack, i)) {
        usp_module_info info;
        const usp_module *module = locate(stack, i, &info).module;
        size_t at = 0;
        while (at < count && listed[at] != module)
            at++;
        if (!module || at < count)
            continue;
        listed[count++] = module;
        usp_print(out, "  ");
        usp_print_escaped(out, *info.code_id ? info.code_id : "(no id)");
        usp_print(out, " ");
        usp_print_escaped(out, *info.path ? info.path : info.name);
        usp_print(out, "\n");
    }
}

void usp_print_offsets(usp_printer *out, const usp_shown_stack *stack) {
    print_modules(out, stack);
    usp_print(out, "Stack:\n");
    for (size_t i = 0; i < stack->depth; i = next_shown(stack, i)) {
        print_place(out, stack, i);
        end_frame(out, stack, i);
    }
    usp_print(out, "  ");
    usp_print(out, usp_stop_reason_name(stack->stop.reason));
    usp_print(out, "\n");
}

static void print_symbol(usp_printer *out, const usp_symbol *symbol) {
    usp_print(out, " in ");
    usp_print_escaped(out, symbol->function ? symbol->function : "??");
    if (symbol->file) {
        usp_print(out, " at ");
        usp_print_escaped(out, symbol->file);
    }
    if (symbol->file && symbol->line) {
        usp_print(out, ":");
        usp_print_decimal(out, symbol->line);
    }
    usp_print(out, symbol->flags & USP_SYMBOL_INLINED   ? " (inlined)\n"
                   : symbol->flags & USP_SYMBOL_NEAREST ? " (nearest)"
                                                        : "");
}

void usp_print_names(usp_printer *out, const usp_shown_stack *stack, usp_symbolizer *symbolizer) {
    for (size_t i = 0; i < stack->depth; i = next_shown(stack, i)) {
        const usp_frame *frame = &stack->frames[slot_of(i)];
        usp_symbol symbols[USP_MAX_SYMBOLS];
        usp_module *module = print_place(out, stack, i);
        size_t count = usp_symbolize(symbolizer, module, frame->pc,
                                     frame->flags & USP_FRAME_AFTER_CALL, symbols, USP_MAX_SYMBOLS);
        for (size_t depth = 0; depth < count; depth++) {
            if (depth)
                print_place(out, stack, i);
            print_symbol(out, &symbols[depth]);
        }
        end_frame(out, stack, i);
    }
    usp_print(out, "  ");
    usp_print(out, usp_stop_reason_name(stack->stop.reason));
    if (stack->stop.reason != USP_STOP_COMPLETE) {
        char sentence[1024];
        usp_stop_describe(usp_self_space(), &stack->stop, sentence, sizeof sentence);
        usp_print(out, ": ");
        usp_print_escaped(out, sentence);
    }
    usp_print(out, "\n");
}

bool usp_print_crash_names(usp_printer *out, const usp_shown_stack *stack,
                           const usp_registers *registers) {
    usp_symbolizer *symbolizer;
    if (usp_symbolizer_create(NULL, &symbolizer, NULL) != USP_OK)
        return false;
    /* Now it can open files and analyse code, which mostly gets further. */
    usp_shown_stack again;
    if (stack->stop.reason != USP_STOP_COMPLETE) {
        usp_take_shown_stack(&again, registers, USP_WALK_MAY_BLOCK, 0);
        stack =
            again.stop.reason == USP_STOP_COMPLETE || again.depth >= stack->depth ? &again : stack;
    }
    usp_print(out, "With names:\n");
    usp_print_names(out, stack, symbolizer);
    return true;
}
