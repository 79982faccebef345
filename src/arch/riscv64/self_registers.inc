begin_self_registers
    li t0, 5
    sw t0, 0(a0)
    li t0, AFTER_CALL
    sw t0, 4(a0)
    li t0, 0x10ffc0304
    sd t0, 8(a0)
    .irp index, 2, 8, 9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27
    sd x\index, VALUE(\index)(a0)
    .endr
    sd ra, VALUE(32)(a0)
    ret
end_self_registers
