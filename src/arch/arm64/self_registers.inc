begin_self_registers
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
    ret
end_self_registers 0xc0000000
