/* Naming this process's frames without any set-up. */
#include "base/alloc.h"
#include "targets/print/stack.h"

#include <stdatomic.h>
#include <unspool/print.h>
#include <unspool/samples.h>
#include <unspool/self.h>

/* It lasts as long as the process, and so keeps the modules and strings. NULL without memory. */
static usp_symbolizer *shared_symbolizer(void) {
    static usp_symbolizer *_Atomic shared;
    usp_symbolizer *made;
    if (!shared && usp_self_init() == USP_OK &&
        usp_symbolizer_create(NULL, &made, NULL) == USP_OK &&
        !atomic_compare_exchange_strong(&shared, &(usp_symbolizer *){NULL}, made))
        usp_symbolizer_destroy(made);
    if (shared)
        (void)usp_self_refresh(NULL);
    return shared;
}

USP_NOINLINE usp_status usp_print_backtrace(int fd) {
    usp_symbolizer *symbolizer = shared_symbolizer();
    usp_shown_stack *stack = symbolizer ? usp_alloc(1, sizeof *stack) : NULL;
    if (!stack)
        return USP_ERROR_NO_MEMORY;
    usp_registers registers;
    usp_self_registers(&registers);
    usp_take_shown_stack(stack, &registers, USP_WALK_MAY_BLOCK, 1);
    usp_printer out = {.fd = fd};
    usp_print_names(&out, stack, symbolizer);
    usp_free(stack);
    return out.has_failed ? USP_ERROR_IO : USP_OK;
}

size_t usp_name_frames(void *const *pcs, size_t count, uint32_t flags, usp_named_frame *frames,
                       size_t capacity) {
    usp_symbolizer *symbolizer = shared_symbolizer();
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        usp_named_frame frame = {.pc = (uintptr_t)pcs[i], .index = (uint32_t)i};
        uint32_t after_call = i || !(flags & USP_NAME_INTERRUPTED) ? USP_FRAME_AFTER_CALL : 0;
        usp_sample_frame located = {.offset = frame.pc};
        usp_module_info info = {.size = sizeof info};
        if (symbolizer)
            usp_locate_frames(usp_self_space(), &frame.pc, 1, after_call, &located);
        if (located.module)
            usp_module_describe(located.module, &info);
        frame.module = info.name;
        frame.offset = located.offset;
        usp_symbol symbols[USP_MAX_SYMBOLS];
        size_t found = usp_symbolize(symbolizer, located.module, frame.pc, after_call, symbols,
                                     USP_MAX_SYMBOLS);
        for (size_t depth = 0; depth < found || !depth; depth++, total++) {
            frame.symbol = found ? symbols[depth] : (usp_symbol){0};
            if (total < capacity)
                frames[total] = frame;
        }
    }
    return total;
}
