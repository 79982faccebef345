/* A JIT's frames in the middle of a native stack, on x86-64. Its code has no tables and no frame
 * pointer, so the engine hands the registers to the runtime, which hands the caller's back. */
#include "print_counts.h"

#include <string.h>
#include <sys/mman.h>

enum { FRAME_SIZE = 40, CALL_AT = 4, RETURN_AT = 10 };

static const uint8_t machine_code[] = {
    0x48, 0x83, 0xec, FRAME_SIZE, /* sub $40, %rsp */
    0xff, 0xd7,                   /* call *%rdi */
    0x48, 0x83, 0xc4, FRAME_SIZE, /* add $40, %rsp */
    0xc3,                         /* ret */
};

static usp_stack_table *stacks;
static _Atomic uint64_t counts[MAX_STACKS + 1];

/* A sample can land on any instruction, so a runtime must know its frame at each. */
static usp_runtime_result step_generated(void *code, usp_registers *registers) {
    uint64_t at = registers->value[USP_X86_64_RIP] - (uintptr_t)code, caller;
    uint64_t slot =
        registers->value[USP_X86_64_RSP] + (at >= CALL_AT && at < RETURN_AT ? FRAME_SIZE : 0);
    if (usp_space_read(usp_self_space(), slot, &caller, sizeof caller) != sizeof caller)
        return USP_RUNTIME_DECLINED;
    usp_registers_set(registers, USP_X86_64_RIP, caller);
    usp_registers_set(registers, USP_X86_64_RSP, slot + sizeof caller);
    return USP_RUNTIME_STEPPED;
}

static void native_callee(void) {
    void *pcs[MAX_DEPTH];
    counts[usp_stack_table_intern_pointers(stacks, pcs, usp_backtrace(pcs, MAX_DEPTH))]++;
}

int main(void) {
    usp_stack_table_options room = {.size = sizeof room, .max_stacks = MAX_STACKS};
    void *code =
        mmap(NULL, sizeof machine_code, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code == MAP_FAILED || usp_self_init() != USP_OK ||
        usp_stack_table_create(&room, &stacks, NULL) != USP_OK)
        return 1;
    memcpy(code, machine_code, sizeof machine_code);
    usp_runtime_code range = {.size = sizeof range,
                              .kind = USP_RUNTIME_CALLBACK,
                              .address = (uintptr_t)code,
                              .length = sizeof machine_code,
                              .name = "script_function",
                              .step = step_generated,
                              .context = code};
    if (mprotect(code, sizeof machine_code, PROT_READ | PROT_EXEC) != 0 ||
        usp_space_add_runtime_code(usp_self_space(), &range, NULL) != USP_OK)
        return 1;

    ((void (*)(void (*)(void)))range.address)(native_callee);

    int status = print_counts(stdout, stacks, counts, USP_FRAME_AFTER_CALL);
    /* Once this returns no walker is in the range, and its memory can be used again. */
    usp_space_remove(usp_self_space(), range.address, range.length, NULL);
    return status;
}
