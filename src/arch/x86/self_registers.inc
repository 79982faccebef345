begin_self_registers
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
    ret
end_self_registers 0xc0000002
