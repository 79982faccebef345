/* usp_self_registers. Only assembly can see the caller's registers before a prologue changes them.
 * Each CPU's stores fill a usp_registers: cpu, flags, known, then the values from offset 16. */
#include "arch/cpus.h"

#define AFTER_CALL 1
#define VALUE(index) (16 + 8 * (index))

.macro begin_self_registers
    .text
    .globl usp_self_registers
    .type usp_self_registers, %function
    .p2align 4
usp_self_registers:
    .cfi_startproc
.endm

/* Without the note the linker would turn off branch protection for the whole library. */
.macro end_self_registers feature_type
    .cfi_endproc
    .size usp_self_registers, . - usp_self_registers
    .ifnb \feature_type
    .section .note.gnu.property, "a"
    .balign __SIZEOF_POINTER__
    .long 4, 8 + __SIZEOF_POINTER__, 5
    .asciz "GNU"
    .long \feature_type, 4, 3
    .balign __SIZEOF_POINTER__
    .endif
.endm

#include USP_HOST_SELF_REGISTERS

    .section .note.GNU-stack, "", %progbits
