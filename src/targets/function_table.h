/* The function tables of a target's generated code. */
#ifndef USP_TARGETS_FUNCTION_TABLE_H
#define USP_TARGETS_FUNCTION_TABLE_H

#include "formats/pe/function_table.h"
#include "targets/target.h"

/* Adds `code` to the target's space, though not to its list of modules. The regions must be
 * sealed. A table that cannot be used gives a warning; false means that there is no memory. */
bool usp_target_add_function_table(usp_target *target, usp_range code,
                                   const usp_function_table *table);

#endif
