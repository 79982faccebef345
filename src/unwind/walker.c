#include "unwind/walker.h"

const char usp_without_space[] =
    "it has no address space; for this process, call usp_self_init first";
const char usp_without_size[] =
    "its usp_walk_options have no valid `size`; set that to sizeof(usp_walk_options)";
const char usp_with_unknown_flag[] =
    "its usp_walk_options have a flag that this version of the library does not know";
const char usp_without_registers[] =
    "its registers lack a pc or an sp, or are not of the address space's CPU";
const char usp_over_budget[] = "the threads share their stacks: together they have more frames "
                               "than the dump's memory could hold, which is the limit";

void usp_walker_get_registers(const usp_walker *walker, usp_registers *registers) {
    const usp_arch *arch = walker->arch;
    usp_registers_init(registers, arch->cpu);
    uint64_t known = walker->registers.known;
    if (walker->frame_flags & USP_FRAME_AFTER_CALL) {
        registers->flags = USP_REGISTERS_AFTER_CALL;
        known &= usp_callee_saved(arch, walker->space->os) | USP_BIT(arch->pc) | USP_BIT(arch->sp);
    }
    for (; known; known &= known - 1)
        usp_registers_set(registers, usp_lowest_bit(known),
                          walker->registers.value[usp_lowest_bit(known)]);
}

void usp_walker_open_view(usp_walker *walker, uint64_t sp) {
    const usp_memory *memory = &walker->space->memory;
    size_t size = 0;
    const uint8_t *view = memory->view ? memory->view(memory->context, sp, &size) : NULL;
    if (memory->storage)
        view = size <= USP_LARGEST_STORED_STACK
                   ? usp_file_load(memory->storage, (usp_span){view, size}).data
                   : NULL;
    size = view ? usp_clamp(UINT64_MAX - sp, size) : 0;
    walker->stack = (usp_stack){.start = sp, .end = sp + size, .bytes = view};
}

bool usp_walker_is_past_copy(const usp_walker *walker, uint64_t address) {
    enum { LARGEST_FRAME = 8 << 20 };
    const usp_stack *stack = &walker->stack;
    return stack->is_cut && address + sizeof(uint64_t) - stack->end - 1 < LARGEST_FRAME;
}

static uint64_t load_from(const usp_stack *stack, uint64_t address, unsigned size) {
    const uint8_t *at = stack->bytes + (address - stack->start);
    if (size == 8 || size == 4)
        return usp_load_stack(at, size);
    uint64_t value = 0;
    memcpy(&value, at, size);
    return value;
}

bool usp_walker_load(usp_walker *walker, uint64_t address, unsigned size, uint64_t *value) {
    usp_stack *stack = &walker->stack;
    /* A runtime may protect pages that the thread once used, as the JVM does with its guards. */
    bool is_unused = stack->is_lasting && address < (usp_walker_sp(walker) & ~(uint64_t)4095);
    if ((usp_stack_holds(stack, address, size) && !is_unused) ||
        (stack->can_grow && address >= stack->start && address + size > address &&
         walker->space->host->grow_stack(stack, address + size))) {
        *value = load_from(stack, address, size);
        return true;
    }
    if (usp_stack_holds(&walker->copy, address, size)) {
        *value = load_from(&walker->copy, address, size);
        return true;
    }
    /* Just past a cut copy the reader would give the stack as it is now, not as it was. */
    *value = 0;
    return !usp_walker_is_past_copy(walker, address) &&
           usp_memory_read(&walker->space->memory, address, value, size) == size;
}
