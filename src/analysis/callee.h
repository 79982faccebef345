/* What a call does to its caller, as far as a look at the callee tells. */
#ifndef USP_ANALYSIS_CALLEE_H
#define USP_ANALYSIS_CALLEE_H

#include "analysis/program.h"

typedef enum usp_callee_kind {
    USP_CALLEE_OPAQUE = 1, /* Imported or indirect. It probably returns. */
    USP_CALLEE_RETURNS,
    USP_CALLEE_NEVER_RETURNS,
    /* It builds or removes its caller's frame, or changes a callee-saved register: __SEH_prolog4,
     * _chkstk, __x86.get_pc_thunk.bx, an outlined prologue. */
    USP_CALLEE_HELPER,
    USP_CALLEE_MAY_RETURN /* Its arguments decide. For one call, usp_callee_of goes by padding. */
} usp_callee_kind;

typedef struct usp_callee {
    usp_callee_kind kind;
    uint16_t pops;
} usp_callee;

/* `state` is the caller's, with the call's ops applied. */
usp_callee usp_callee_of(usp_program *program, const usp_instruction *call, uint32_t next,
                         const usp_state *state);

/* Applies a call that returns, up to its return to `next`. Opaque callees pop nothing here. */
void usp_apply_call(usp_program *program, const usp_instruction *call, usp_callee callee,
                    uint32_t next, usp_state *state);

/* Whether the function at `address` takes down the frame of `state` and returns to its caller, as
 * __riscv_restore_n and outlined epilogues do. */
bool usp_is_epilogue_for(usp_program *program, uint32_t address, const usp_state *state);

/* Some functions are known by name never to return, although their code seems to. */
void usp_note_function_name(usp_program *program, uint32_t address, const char *name);

#endif
