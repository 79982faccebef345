    .syntax unified
    .arm
    .cfi_sections .debug_frame
begin_self_registers
#define STORE(register, index) str register, [r0, #VALUE(index)]; str r3, [r0, #VALUE(index) + 4]
    .fnstart
    mov r1, #4
    mov r2, #AFTER_CALL
    stm r0, {r1, r2}
    mov r1, #0xff0
    orr r1, r1, #0xa000
    mov r3, #0
    str r1, [r0, #8]
    str r3, [r0, #12]
    STORE(r4, 4)
    STORE(r5, 5)
    STORE(r6, 6)
    STORE(r7, 7)
    STORE(r8, 8)
    STORE(r9, 9)
    STORE(r10, 10)
    STORE(r11, 11)
    STORE(sp, 13)
    bic r1, lr, #1
    STORE(r1, 15)
    bx lr
    .fnend
end_self_registers
