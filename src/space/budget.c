#include "space/budget.h"

#include "base/bytes.h"

enum { THREAD_SHIFT = 8 };

usp_budget *usp_budget_create(usp_arena *arena, size_t thread_count, uint64_t frames) {
    usp_budget *budget =
        usp_arena_alloc(arena, 1, sizeof *budget + thread_count * sizeof(uint64_t));
    if (budget) {
        budget->thread_count = thread_count;
        atomic_init(&budget->left, (int64_t)frames);
    }
    return budget;
}

void usp_budget_mark(const usp_budget *budget, usp_registers *registers, uint32_t thread) {
    if (budget)
        registers->flags |= (thread + 1) << THREAD_SHIFT;
}

_Atomic uint64_t *usp_budget_account(usp_budget *budget, const usp_registers *registers) {
    uint32_t thread = (registers->flags >> THREAD_SHIFT) - 1;
    return budget && thread < budget->thread_count ? &budget->paid[thread] : NULL;
}

uint64_t usp_budget_allows(const usp_budget *budget, const _Atomic uint64_t *account) {
    int64_t left = atomic_load(&budget->left);
    return usp_max(atomic_load(account) + (left > 0 ? (uint64_t)left : 0), 1);
}

void usp_budget_pay(usp_budget *budget, _Atomic uint64_t *account, uint64_t frames) {
    uint64_t paid = atomic_load(account);
    while (paid < frames && !atomic_compare_exchange_weak(account, &paid, frames))
        continue;
    if (paid < frames)
        atomic_fetch_sub(&budget->left, (int64_t)(frames - paid));
}
