#include "unwind/fast/fill.h"

#include "unwind/lookup.h"

/* The check of usp_check_return, for code that is at hand. */
static USP_ALWAYS_INLINE bool follows_call(const usp_pc_info *info, uint64_t pc) {
    const usp_segment *segment = usp_image_segment(info->image, usp_in_image(info, pc - 1));
    if (!segment || pc % info->space->arch->instruction_alignment ||
        !usp_range_holds(usp_image_code_in(info->image, segment), usp_in_image(info, pc - 1)))
        return false;
    uint64_t target;
    usp_span code =
        usp_image_bytes(info->image, usp_in_image(info, pc - USP_LONGEST_CALL), USP_LONGEST_CALL);
    return code.size == USP_LONGEST_CALL &&
           usp_arch_of_code(info, pc - 1)->call_before(code, pc, &target);
}

/* Where there is sampling, the calls in a function's body and the samples there share one row. */
static USP_ALWAYS_INLINE bool take_from_row(const usp_cache *cache, uint64_t pc,
                                            usp_answer *answer) {
    usp_entry row = usp_cache_find_row(cache, pc - 1);
    if (!row || row != usp_cache_find_row(cache, pc))
        return false;
    usp_entry_rule(cache, row, &answer->rule);
    answer->row_start = 0;
    return true;
}

static USP_ALWAYS_INLINE bool take_from_table(const usp_pc_info *info, usp_query query,
                                              usp_answer *answer) {
    const usp_front_end *source;
    usp_query in_image = {usp_in_image(info, query.pc), query.after_call};
    if (usp_image_find_rule(info->image, in_image, NULL, answer, &source) != USP_LOOKUP_FOUND)
        return false;
    usp_move_answer(answer, info->base - info->image->base);
    usp_clip_row(info, answer);
    return !usp_may_be_trampoline(info->space->arch, query, answer);
}

USP_HOT usp_entry usp_fill_cache(usp_space *space, usp_query query) {
    usp_cache *cache = &space->cache;
    usp_cache_item item = usp_begin_item(space, query);
    bool shares_rows =
        query.after_call && atomic_load_explicit(&cache->has_rows, memory_order_relaxed);
    /* These are cold too, and can arrive while the rule is looked up. */
    USP_PREFETCH((const void *)cache->interned);
    if (shares_rows)
        usp_cache_prefetch_row(cache, query.pc);
    if (space->host)
        USP_PREFETCH((const void *)(uintptr_t)(query.pc - 1));

    usp_pc_info info;
    usp_answer answer;
    usp_entry entry = 0;
    usp_pc_info_find(&info, space, usp_query_address(query), false);
    if (info.image && !(info.module && info.module->step) &&
        ((shares_rows && take_from_row(cache, query.pc, &answer)) ||
         take_from_table(&info, query, &answer)) &&
        (!query.after_call || follows_call(&info, query.pc)))
        entry = usp_keep_answer(space, &item, &answer, info.is_unloadable);
    if (entry && shares_rows && item.row.end - item.row.start > 1) {
        item.query.after_call = false;
        usp_cache_store(cache, space->arch, &item);
    }
    usp_pc_info_release(&info);
    return entry;
}
