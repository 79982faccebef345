/* What the decoders of x86-64 and arm64 unwind data share. Async-signal-safe. */
#ifndef USP_FORMATS_PE_PDATA_H
#define USP_FORMATS_PE_PDATA_H

#include "formats/pe/function_table.h"

extern const usp_front_end usp_pdata_x64, usp_pdata_arm64;

/* Where the whole function begins, given the start of one of its parts. */
uint64_t usp_pdata_x64_first_part(const usp_function_table *table, const usp_image *image,
                                  uint64_t start);

/* How many entries begin at or before `address`. */
size_t usp_pdata_rank(const usp_function_table *table, size_t entry_size, uint64_t address);

/* Where the first entry after those begins, or UINT64_MAX. */
uint64_t usp_pdata_next_start(const usp_function_table *table, size_t entry_size, uint64_t address);

/* The answer for an address that no entry covers. */
usp_lookup usp_pdata_miss(const usp_function_table *table, const usp_image *image, usp_query query,
                          usp_answer *answer);

/* The answer when the unwind data at `rva` ends early. */
usp_lookup usp_pdata_cut(const usp_function_table *table, const usp_image *image, uint32_t rva,
                         usp_answer *answer);

static inline usp_lookup usp_pdata_damaged(usp_answer *answer, const char *problem, uint32_t rva) {
    answer->problem = problem;
    answer->problem_offset = rva;
    return USP_LOOKUP_DAMAGED;
}

/* Both decoders undo a prologue on paper: the rule's CFA stands for the stack pointer, and moves up
 * as each instruction is undone. */

static inline usp_location usp_moved(usp_location location, uint32_t distance) {
    location.offset = (int32_t)((uint32_t)location.offset + distance);
    return location;
}

/* The slot `distance` bytes above an address. */
static inline usp_location usp_slot(usp_location address, uint32_t distance) {
    return usp_at(address.base, usp_moved(address, distance).offset);
}

/* From the number in an x86-64 instruction or unwind code to ours. Those of APX are not tracked. */
static inline unsigned usp_x64_register(unsigned number) {
    static const uint8_t ours[16] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    return number < USP_COUNT(ours) ? ours[number] : USP_NO_REGISTER;
}

static inline void usp_x64_pop(usp_rule *rule, unsigned target) {
    usp_rule_set(rule, target, usp_slot(rule->cfa, 0));
    rule->cfa = usp_moved(rule->cfa, 8);
}

static inline void usp_x64_restore_vector(usp_rule *rule, unsigned number, usp_location slot) {
    for (unsigned half = 0; half < 2 && number >= 6; half++)
        usp_rule_set(rule, USP_X86_64_XMM6 + 2 * (number - 6) + half, usp_moved(slot, 8 * half));
}

/* [error code,] rip, cs, rflags, rsp, ss */
static inline void usp_x64_pop_machine_frame(usp_rule *rule, bool has_error_code) {
    rule->cfa = usp_moved(rule->cfa, has_error_code ? 8 : 0);
    usp_rule_set(rule, USP_X86_64_RSP, usp_slot(rule->cfa, 24));
    usp_x64_pop(rule, USP_X86_64_RIP);
    rule->flags |= USP_RULE_SIGNAL_FRAME;
}

/* Once the CFA is final, restates slots relative to it, as every other format does. */
void usp_pdata_finish(usp_rule *rule);

#endif
