/* Doing, outside signal handlers, the work that walks inside them must leave. */
#include "analysis/analysis.h"
#include "base/blocking.h"
#include "base/out_of_memory.h"
#include "unwind/lookup.h"

#include <inttypes.h>

USP_LINKS_BLOCKING_PARTS;

static void prepare_address(usp_module *module, usp_query query) {
    enum { LARGEST_PREPARED_WHOLE = 4 << 20 };
    usp_found_rule found;
    usp_look_up_in_module(module, query, USP_WALK_MAY_BLOCK, NULL, &found);
    usp_image_file *file = usp_module_part(module, USP_FILE_IMAGE);
    /* If a table answers, the miss was for the analysis that stands in when it misleads. If none
     * does, the function's callers are likely to be the next misses. */
    if (found.has_rule && !(found.answer.rule.flags & USP_RULE_DERIVED))
        usp_look_up_in_module(module, query, USP_WALK_MAY_BLOCK | USP_WALK_NO_TABLES, NULL, &found);
    else if (file && file->image.size <= LARGEST_PREPARED_WHOLE)
        usp_derive_uncovered(&file->analysis, NULL);
}

size_t usp_space_prepare_missed(usp_space *space) {
    size_t count = 0;
    for (size_t i = 0; i < USP_MISSED_SLOTS; i++) {
        uint64_t missed =
            atomic_load(&space->missed[i]) ? atomic_exchange(&space->missed[i], 0) : 0;
        if (!missed)
            continue;
        if (!count++ && space->host)
            space->host->refresh(NULL);
        usp_query query = {missed >> 1, missed & 1};
        usp_module *module = usp_space_module_at(space, usp_query_address(query));
        if (!module)
            continue;
        prepare_address(module, query);
        usp_module_release(module);
    }
    return count;
}

usp_status usp_space_prepare_module(usp_space *space, uint64_t address, usp_error *error) {
    usp_status status = space->host ? space->host->refresh(error) : USP_OK;
    if (status != USP_OK)
        return status;
    usp_module *module = usp_space_module_at(space, address);
    if (!module)
        return usp_fail(error, USP_ERROR_NOT_FOUND, "no module covers 0x%" PRIx64, address);
    usp_oom_mark mark = usp_mark_oom();
    for (usp_file_kind kind = 0; kind < USP_PART_COUNT; kind++)
        usp_module_load_part(module, kind);
    status = usp_oom_since(mark) ? usp_fail_no_memory(error) : usp_module_load(module, error);
    usp_image_file *file = usp_module_part(module, USP_FILE_IMAGE);
    if (status == USP_OK && file)
        status = usp_derive_uncovered(&file->analysis, error);
    usp_module_release(module);
    return status;
}
