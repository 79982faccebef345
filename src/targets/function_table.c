#include "targets/function_table.h"

#include "space/runtime_code.h"

#include <inttypes.h>

bool usp_target_add_function_table(usp_target *target, usp_range code,
                                   const usp_function_table *table) {
    usp_runtime_code range = {.kind = USP_RUNTIME_FUNCTION_TABLE,
                              .address = code.start,
                              .length = code.end - code.start,
                              .table_base = table->base};
    usp_error error;
    usp_status status = table->entries.size
                            ? usp_space_add_held_code(target->space, &range, table->entries, &error)
                            : USP_OK;
    if (status != USP_OK)
        usp_target_warn(target, "the function table for 0x%" PRIx64 " is not used: %s", code.start,
                        error.message);
    return status != USP_ERROR_NO_MEMORY;
}
