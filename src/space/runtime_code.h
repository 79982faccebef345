/* Generated code whose table is not in target memory. */
#ifndef USP_SPACE_RUNTIME_CODE_H
#define USP_SPACE_RUNTIME_CODE_H

#include "base/bytes.h"

#include <unspool/runtime.h>

/* As usp_space_add_runtime_code, with a whole `code`. The table's `entries`, unless empty,
 * are used instead of those at `code->table`. */
usp_status usp_space_add_held_code(usp_space *space, const usp_runtime_code *code, usp_span entries,
                                   usp_error *error);

#endif
