/* The limit on the frames of all the threads of a dump together, which crafted threads could
 * otherwise multiply by sharing one stack. A thread pays only for going deeper than its earlier
 * walks did, so walking it again is free. Lock-free. */
#ifndef USP_SPACE_BUDGET_H
#define USP_SPACE_BUDGET_H

#include "base/arena.h"

#include <stdatomic.h>
#include <unspool/registers.h>

typedef struct usp_budget {
    _Atomic int64_t left;
    size_t thread_count;
    _Atomic uint64_t paid[];
} usp_budget;

/* NULL if there is no memory. */
usp_budget *usp_budget_create(usp_arena *arena, size_t thread_count, uint64_t frames);

/* Below, `budget` may be NULL for no limit. */

/* Notes in the registers' spare flags which thread they are of. */
void usp_budget_mark(const usp_budget *budget, usp_registers *registers, uint32_t thread);

/* What the thread with these registers has paid, or NULL if its walks have no limit. */
_Atomic uint64_t *usp_budget_account(usp_budget *budget, const usp_registers *registers);

/* How many frames a walk may have; at least one. */
uint64_t usp_budget_allows(const usp_budget *budget, const _Atomic uint64_t *account);

void usp_budget_pay(usp_budget *budget, _Atomic uint64_t *account, uint64_t frames);

#endif
