begin_self_registers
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
    ret
end_self_registers 0xc0000002
