#include "targets/lost_frame_pointer.h"

#include "analysis/analysis.h"
#include "space/space.h"

/* The frame at which the walk stopped. */
typedef struct {
    usp_space *space;
    usp_walk_options options;
    usp_registers registers;
    usp_query query;
    usp_range function;
} stuck_frame;

/* The image at `address` and how far it was moved, or NULL. The space keeps it alive. */
static usp_image_file *image_at(usp_space *space, uint64_t address, uint64_t *bias) {
    usp_module *module = usp_space_module_at(space, address);
    usp_image_file *file = module ? usp_module_load_part(module, USP_FILE_IMAGE) : NULL;
    *bias = file ? module->info.base - file->image.base : 0;
    usp_module_release(module);
    return file;
}

static usp_range function_at(usp_space *space, uint64_t address) {
    uint64_t bias;
    const usp_image_file *file = image_at(space, address, &bias);
    usp_range function;
    if (!file || !usp_image_function_at(&file->image, address - bias, &function))
        return (usp_range){0};
    return (usp_range){function.start + bias, function.end + bias};
}

/* Whether a call before `pc` can have led to the stuck frame. */
static usp_reach reach_from(const stuck_frame *stuck, uint64_t pc) {
    usp_space *space = stuck->space;
    uint8_t before[USP_LONGEST_CALL];
    uint64_t target, bias;
    if (space->memory.protection(space->memory.context, pc) != USP_PROTECTION_EXECUTABLE ||
        usp_space_read(space, pc - sizeof before, before, sizeof before) != sizeof before)
        return USP_REACH_NO;
    usp_call_kind call = space->arch->call_before(USP_SPAN_OF(before), pc, &target);
    if (call != USP_CALL_DIRECT)
        return call == USP_NOT_A_CALL ? USP_REACH_NO : USP_REACH_MAYBE;
    if (target == stuck->function.start)
        return USP_REACH_YES;
    usp_image_file *file = image_at(space, target, &bias);
    usp_query query = {stuck->query.pc - bias, stuck->query.after_call};
    return file ? usp_call_reaches(&file->analysis, target - bias, query, NULL) : USP_REACH_MAYBE;
}

/* Whether the walk from a frame record gets to the outermost frame. */
static bool completes_from(const stuck_frame *stuck, uint64_t record, bool *meets_function) {
    usp_registers registers = stuck->registers;
    usp_registers_set(&registers, stuck->space->arch->fp, record);
    usp_cursor cursor;
    usp_stop_reason reason;
    if (usp_cursor_init(&cursor, stuck->space, &registers, &stuck->options) != USP_OK)
        return false;
    while ((reason = usp_cursor_step(&cursor)) == USP_STOP_NONE) {
        usp_frame frame;
        usp_cursor_frame(&cursor, &frame);
        *meets_function |= usp_range_holds(stuck->function, frame.pc - 1);
    }
    /* In a leaf, the caller went with the link register, and the record is that caller's. */
    return reason == USP_STOP_COMPLETE ||
           (reason == USP_STOP_GUESSED && usp_has_link(stuck->space->arch) &&
            !stuck->query.after_call);
}

/* False if the walk ends for another reason than the want of a frame pointer. */
static bool walk_until_stuck(stuck_frame *stuck, const usp_registers *registers) {
    const usp_arch *arch = stuck->space->arch;
    usp_cursor cursor;
    usp_stop_reason reason;
    if (usp_cursor_init(&cursor, stuck->space, registers, &stuck->options) != USP_OK)
        return false;
    while ((reason = usp_cursor_step(&cursor)) == USP_STOP_NONE)
        continue;
    usp_cursor_registers(&cursor, &stuck->registers);
    stuck->query = (usp_query){stuck->registers.value[arch->pc],
                               stuck->registers.flags & USP_REGISTERS_AFTER_CALL};
    return reason != USP_STOP_COMPLETE && reason != USP_STOP_STACK_COPY_ENDED &&
           !(stuck->registers.known & USP_BIT(arch->fp));
}

/* The frame's own record is the nearest that is not left over from an earlier call. */
bool usp_recover_frame_pointer(usp_space *space, usp_registers *registers,
                               const usp_walk_options *options) {
    enum { MOST_WALKS = 32 };
    const usp_arch *arch = space->arch;
    stuck_frame stuck = {.space = space, .options = *options};
    stuck.options.flags |= USP_WALK_MAY_BLOCK | USP_WALK_NO_SCAN;
    if (!walk_until_stuck(&stuck, registers))
        return false;
    stuck.function = function_at(space, usp_query_address(stuck.query));
    usp_span stack = {options->stack, (size_t)options->stack_size};
    size_t word = arch->word_size, walks = 0;
    for (uint64_t at = stuck.registers.value[arch->sp] - options->stack_address;
         walks < MOST_WALKS && usp_span_holds(stack, at, 2 * word); at += word) {
        uint64_t pc = usp_load_word(stack.data + at + word, arch->word_size) & space->address_mask;
        usp_reach reach = reach_from(&stuck, pc);
        bool meets_function = false;
        walks += reach != USP_REACH_NO;
        if (reach == USP_REACH_NO ||
            !completes_from(&stuck, options->stack_address + at, &meets_function))
            continue;
        /* That is recursion through a pointer, or what the function's own callees have left. */
        if (meets_function && reach != USP_REACH_YES)
            return false;
        usp_registers_set(registers, arch->fp, options->stack_address + at);
        return true;
    }
    return false;
}
