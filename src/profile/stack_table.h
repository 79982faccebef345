/* Which modules an interned stack ran through when it was taken. */
#ifndef USP_PROFILE_STACK_TABLE_H
#define USP_PROFILE_STACK_TABLE_H

#include <unspool/module.h>
#include <unspool/stack_table.h>

/* In place of a module: there was none at the address. */
#define USP_VACANT ((usp_module *)1)

/* If `pcs` points into a stack of any table, the modules of this process that go with the addresses
 * from there on; otherwise NULL. An entry is NULL if nothing else can come to be at its address, or
 * if the module was not known. Async-signal-safe. */
usp_module *const *usp_modules_of_interned(const uint64_t *pcs);

#endif
