/* usp_self_registers. Only assembly can see the caller's registers before a prologue changes them.
 * The stores fill a usp_registers: cpu, flags, known, then the values from offset 16. */

#define AFTER_CALL 1
#define VALUE(index) (16 + 8 * (index))

    .text
    .globl usp_self_registers
    .type usp_self_registers, %function
    .p2align 4
usp_self_registers:
    .cfi_startproc
#if defined(__x86_64__)
    endbr64
    movl $2, (%rdi)
    movl $AFTER_CALL, 4(%rdi)
    movq $0x1f0c8, 8(%rdi)
    movq %rbx, VALUE(3)(%rdi)
    movq %rbp, VALUE(6)(%rdi)
    leaq 8(%rsp), %rax
    movq %rax, VALUE(7)(%rdi)
    movq %r12, VALUE(12)(%rdi)
    movq %r13, VALUE(13)(%rdi)
    movq %r14, VALUE(14)(%rdi)
    movq %r15, VALUE(15)(%rdi)
    movq (%rsp), %rax
    movq %rax, VALUE(16)(%rdi)
#elif defined(__i386__)
#define STORE(register, index) movl register, VALUE(index)(%eax); movl $0, VALUE(index) + 4(%eax)
    endbr32
    movl 4(%esp), %eax
    movl $1, (%eax)
    movl $AFTER_CALL, 4(%eax)
    movl $0x1f8, 8(%eax)
    movl $0, 12(%eax)
    STORE(%ebx, 3)
    leal 4(%esp), %ecx
    STORE(%ecx, 4)
    STORE(%ebp, 5)
    STORE(%esi, 6)
    STORE(%edi, 7)
    movl (%esp), %ecx
    STORE(%ecx, 8)
#elif defined(__aarch64__)
    hint #34 /* bti c */
    mov w1, #3
    mov w2, #AFTER_CALL
    stp w1, w2, [x0]
    mov x1, #0xbff80000
    movk x1, #0x1ff, lsl #32
    str x1, [x0, #8]
    stp x19, x20, [x0, #VALUE(19)]
    stp x21, x22, [x0, #VALUE(21)]
    stp x23, x24, [x0, #VALUE(23)]
    stp x25, x26, [x0, #VALUE(25)]
    stp x27, x28, [x0, #VALUE(27)]
    str x29, [x0, #VALUE(29)]
    mov x1, sp
    stp x1, x30, [x0, #VALUE(31)]
    stp d8, d9, [x0, #VALUE(33)]
    stp d10, d11, [x0, #VALUE(35)]
    stp d12, d13, [x0, #VALUE(37)]
    stp d14, d15, [x0, #VALUE(39)]
#endif
    ret
    .cfi_endproc
    .size usp_self_registers, . - usp_self_registers

/* Without these notes the linker would make the stack executable, and turn off branch protection
 * for the whole library. */
    .section .note.GNU-stack, "", %progbits
    .section .note.gnu.property, "a"
    .balign __SIZEOF_POINTER__
    .long 4, 8 + __SIZEOF_POINTER__, 5
    .asciz "GNU"
#if defined(__aarch64__)
    .long 0xc0000000, 4, 3
#else
    .long 0xc0000002, 4, 3
#endif
    .balign __SIZEOF_POINTER__
