#include "formats/pe/pdata.h"

size_t usp_function_entry_size(usp_cpu cpu) {
    return cpu == USP_CPU_X86_64 ? 12 : cpu == USP_CPU_ARM64 ? 8 : 0;
}

bool usp_function_table_add(usp_image *image, usp_arena *arena, const usp_function_table *table) {
    usp_function_table *copy = usp_arena_alloc(arena, 1, sizeof *copy);
    if (!copy)
        return false;
    *copy = *table;
    usp_image_add_table(
        image, image->arch->cpu == USP_CPU_ARM64 ? &usp_pdata_arm64 : &usp_pdata_x64, copy);
    return true;
}

size_t usp_pdata_rank(const usp_function_table *table, size_t entry_size, uint64_t address) {
    size_t low = 0, high = address < table->base ? 0 : table->entries.size / entry_size;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (usp_load32(table->entries.data + middle * entry_size) <= address - table->base)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint64_t usp_pdata_next_start(const usp_function_table *table, size_t entry_size,
                              uint64_t address) {
    size_t at = usp_pdata_rank(table, entry_size, address) * entry_size;
    return usp_span_holds(table->entries, at, entry_size)
               ? table->base + usp_load32(table->entries.data + at)
               : UINT64_MAX;
}

usp_lookup usp_pdata_miss(const usp_function_table *table, const usp_image *image, usp_query query,
                          usp_answer *answer) {
    uint64_t address = usp_query_address(query);
    uint64_t next = usp_pdata_next_start(table, usp_function_entry_size(image->arch->cpu), address);
    if (next == UINT64_MAX && table->is_cut) {
        answer->problem = "the function table is cut or paged out";
        answer->problem_offset = table->entries.size;
        return USP_LOOKUP_UNREADABLE;
    }
    /* A call overwrites the link register, but an x86-64 thunk can call and still have no frame. */
    bool has_lost_return = query.after_call && image->arch->link != USP_NO_REGISTER;
    const usp_segment *segment = usp_image_segment(image, address);
    if (has_lost_return || !segment || !segment->is_code)
        return USP_LOOKUP_NONE;
    uint64_t end = usp_min(segment->address + segment->size, next);
    usp_leaf_rule(image->arch, &answer->rule);
    answer->function = (usp_range){address, usp_max(end, address + 1)};
    answer->row_end = answer->function.end;
    return USP_LOOKUP_ASSUMED_LEAF;
}

usp_lookup usp_pdata_cut(const usp_function_table *table, const usp_image *image, uint32_t rva,
                         usp_answer *answer) {
    const usp_segment *segment = usp_image_segment(image, table->base + rva);
    bool is_missing = segment ? segment->stored.size < segment->size : !image->file.size;
    if (!is_missing)
        return usp_pdata_damaged(answer, "unwind data lies outside the image's sections", rva);
    answer->problem = "the unwind data is cut or paged out";
    answer->problem_offset = rva;
    return USP_LOOKUP_UNREADABLE;
}

void usp_pdata_finish(usp_rule *rule) {
    for (unsigned i = 0; i < rule->count; i++) {
        usp_location *saved = &rule->saved[i];
        if (saved->base == rule->cfa.base) {
            *saved = usp_moved(*saved, 0 - (uint32_t)rule->cfa.offset);
            saved->base = USP_CFA;
        }
    }
}
