#include "targets/linux/untouched_pages.h"

#include "base/hash.h"
#include "targets/linux/sampler.h"

enum { PAGE = 4096 };

/* A thread's stack ends in its control block, which points to itself. What follows is no stack. */
static bool ends_in_control_block(usp_span stack, uint64_t end, unsigned word_size) {
    for (size_t back = word_size; back <= usp_min(stack.size, PAGE); back += word_size)
        if (usp_load_word(stack.data + stack.size - back, word_size) == end - back)
            return true;
    return false;
}

void usp_touch_pages_after(usp_page_toucher *toucher, const usp_event *sample) {
    usp_registers registers;
    if (sample->stack.size >= toucher->copy_size ||
        !usp_perf_registers(sample, toucher->cpu, &registers))
        return;
    const usp_arch *arch = usp_arch_for(registers.cpu);
    uint64_t sp = registers.value[arch->sp], end = sp + sample->stack.size;
    uint64_t key = usp_hash_step(sample->pid, end),
             *tried = &toucher->tried[key % USP_COUNT(toucher->tried)];
    if (*tried == key)
        return;
    *tried = key;
    if (ends_in_control_block(sample->stack, end, arch->word_size))
        return;
    for (uint8_t byte;
         end - sp < toucher->copy_size && usp_read_process(sample->pid, end, &byte, 1);)
        end += PAGE;
}
