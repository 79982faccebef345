/* Mangled names refer back to their own parts, so a hundred crafted bytes can stand for terabytes,
 * and no demangler has a limit. So demanglers take all their memory from a budget, and one that
 * overdraws it is left by longjmp. That loses nothing, since the budget is freed as a whole. */
#ifndef USP_SYMBOLS_DEMANGLE_BUDGET_H
#define USP_SYMBOLS_DEMANGLE_BUDGET_H

#include <stddef.h>

/* Gives text in the budget's memory, or NULL. */
typedef const char *(*usp_demangler)(const char *name);

/* An allocated copy of the demangler's text. NULL if it gives none, or overdraws the budget. */
char *usp_demangle_within_budget(usp_demangler demangle, const char *name);

/* For the demangler that is running. None of them returns once it has taken too much memory or
 * stack. The build puts the first three in place of the allocator in LLVM's code. */
void *usp_budget_malloc(size_t size);
void *usp_budget_realloc(void *block, size_t size);
void usp_budget_free(void *block);
void usp_budget_check_stack(void);

#endif
