#include "unwind/call_fit.h"

#include "space/pc_info.h"

/* Whether `address` is in a module whose code is not at hand. */
static USP_NOINLINE bool is_missing_code(const usp_walker *walker, uint64_t address) {
    usp_pc_info info;
    uint8_t byte;
    bool is_missing = usp_pc_info_find(&info, walker->space, address, usp_may_block(walker)) &&
                      !usp_read_code(&info, address, &byte, 1);
    usp_pc_info_release(&info);
    return is_missing;
}

/* The pointer that the thunk at `address` jumps through, or 0. */
static USP_NOINLINE uint64_t slot_of_thunk(const usp_walker *walker, uint64_t address) {
    usp_pc_info info;
    uint8_t code[USP_LONGEST_THUNK];
    usp_pc_info_find(&info, walker->space, address, usp_may_block(walker));
    usp_span bytes = {code, usp_read_code(&info, address, code, sizeof code)};
    usp_pc_info_release(&info);
    return walker->arch->thunk_slot(bytes, address, 0);
}

/* Whether a pointer leads into missing code. Reads it into `*entry`, or stores 0. If the dump
 * lacks it, an import of another module's function is taken to. */
static USP_NOINLINE bool leads_to_missing_code(const usp_walker *walker, uint64_t slot,
                                               uint64_t *entry) {
    unsigned word = walker->arch->word_size;
    *entry = 0;
    if (usp_memory_read(&walker->space->memory, slot, entry, word) == word) {
        *entry &= walker->space->address_mask;
        if (is_missing_code(walker, *entry))
            return true;
    }
    usp_pc_info info;
    usp_pc_info_find(&info, walker->space, slot, true);
    const usp_image *image = info.image;
    /* One that leads back into its own module has not been bound yet. */
    bool is_unread = image && (!*entry || *entry - info.base < image->size);
    bool is_foreign = is_unread && image->import_at &&
                      image->import_at(image, usp_in_image(&info, slot)) &&
                      !(image->imports_own && image->imports_own(image, usp_in_image(&info, slot)));
    usp_pc_info_release(&info);
    *entry = is_foreign ? 0 : *entry;
    return is_foreign;
}

static usp_fit follow_code(const usp_walker *walker, const usp_pc_info *info, uint64_t *entry,
                           usp_query callee) {
    enum { USUAL_FUNCTION = 4096 };
    usp_image_file *file = info->module ? usp_module_part(info->module, USP_FILE_IMAGE) : NULL;
    uint64_t target = *entry, address = usp_query_address(callee);
    usp_range function;
    if (info->image &&
        usp_image_function_from(info->image, usp_in_image(info, target), &function) &&
        usp_range_holds(function, usp_in_image(info, address)))
        return USP_FIT_CERTAIN;
    if (!file || !usp_may_block(walker) || (walker->flags & USP_WALK_NO_ANALYSIS))
        return address - target < USUAL_FUNCTION ? USP_FIT_LIKELY : USP_FIT_POSSIBLE;

    uint64_t bias = info->base - file->image.base;
    usp_exits exits = {0};
    usp_reach reach = usp_call_reaches(&file->analysis, target - bias,
                                       (usp_query){callee.pc - bias, callee.after_call}, &exits);
    if (reach != USP_REACH_MAYBE)
        return reach == USP_REACH_YES ? USP_FIT_CERTAIN : USP_FIT_ELSEWHERE;
    if (!is_missing_code(walker, address) || is_missing_code(walker, target))
        return USP_FIT_POSSIBLE;
    for (size_t i = 0; i < exits.count; i++)
        if (leads_to_missing_code(walker, exits.slots[i] + bias, entry))
            return USP_FIT_LIKELY;
    return USP_FIT_UNLIKELY;
}

static USP_NOINLINE usp_fit fit_of_target(const usp_walker *walker, uint64_t *entry,
                                          usp_query callee) {
    usp_pc_info info;
    usp_pc_info_find(&info, walker->space, *entry, usp_may_block(walker));
    usp_fit fit = follow_code(walker, &info, entry, callee);
    usp_pc_info_release(&info);
    return fit;
}

usp_fit usp_call_fit(const usp_walker *walker, const usp_return_site *site, usp_query callee,
                     uint64_t *entry) {
    uint64_t address = usp_query_address(callee);
    *entry = site->call == USP_CALL_DIRECT ? site->target : 0;
    uint64_t slot = *entry                                ? slot_of_thunk(walker, *entry)
                    : site->call == USP_CALL_THROUGH_SLOT ? site->target
                                                          : 0;
    if (!slot)
        return *entry ? fit_of_target(walker, entry, callee) : USP_FIT_POSSIBLE;
    if (address - *entry < walker->arch->plt_entry_size)
        return USP_FIT_CERTAIN;
    *entry = 0;
    if (!usp_may_block(walker))
        return USP_FIT_POSSIBLE;
    if (leads_to_missing_code(walker, slot, entry)) {
        if (is_missing_code(walker, address))
            return USP_FIT_LIKELY;
        usp_pin caller = usp_map_pin(&walker->space->modules, slot);
        bool is_same =
            caller.module && address - caller.module->info.base < caller.module->info.length;
        usp_unpin(&caller);
        return *entry || is_same ? USP_FIT_UNLIKELY : USP_FIT_POSSIBLE;
    }
    /* A pointer may have been changed since the call, so it cannot rule a caller out. */
    usp_fit fit = *entry ? fit_of_target(walker, entry, callee) : USP_FIT_POSSIBLE;
    return fit == USP_FIT_ELSEWHERE ? USP_FIT_UNLIKELY : fit;
}
