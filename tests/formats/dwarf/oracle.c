/* oracle FILE...: compares every row of every FDE with libdwarf's answer. x86-64 only. */
#include "formats/dwarf/expression.h"
#include "space/image_cache.h"
#include "space/image_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include <dwarf.h>
#include <libdwarf.h>

enum { COLUMNS = 17, TABLE_SIZE = 128, UNSET = 2000, SAME = 2001, UNDEFINED = 2002, CFA = 2003 };

static unsigned long rows, wrong;

static bool same_expression(const usp_rule *rule, usp_location ours,
                            const Dwarf_Regtable_Entry3 *theirs, usp_location_kind kind) {
    usp_span bytecode = {theirs->dw_block_ptr, theirs->dw_offset_or_block_len};
    if (usp_is_expression(ours)) {
        usp_span own = usp_expression_bytecode(rule, ours);
        return ours.kind == kind && own.size == bytecode.size && usp_span_has_prefix(own, bytecode);
    }
    /* We keep "bregN offset" and "bregN offset; deref" as plain locations. */
    usp_reader code = usp_reader_at(bytecode, 0);
    bool matches =
        usp_read8(&code) == DW_OP_breg0 + ours.base && usp_read_sleb(&code) == ours.offset;
    bool loads = kind == USP_LOCATION_AT_EXPRESSION ||
                 (usp_reader_left(&code) && usp_read8(&code) == DW_OP_deref);
    return matches && !usp_reader_left(&code) && loads == (ours.kind == USP_LOCATION_AT);
}

static bool same_register(const usp_rule *rule, unsigned reg, const Dwarf_Regtable_Entry3 *theirs) {
    const usp_location *ours = usp_rule_find(rule, reg);
    int32_t offset = (int32_t)theirs->dw_offset_or_block_len;
    if (theirs->dw_value_type == DW_EXPR_EXPRESSION)
        return ours && same_expression(rule, *ours, theirs, USP_LOCATION_AT_EXPRESSION);
    if (theirs->dw_value_type == DW_EXPR_VAL_EXPRESSION)
        return ours && same_expression(rule, *ours, theirs, USP_LOCATION_IS_EXPRESSION);
    if (theirs->dw_regnum == UNSET || theirs->dw_regnum == SAME)
        return !ours;
    if (!ours || theirs->dw_regnum == UNDEFINED)
        return ours && ours->kind == USP_LOCATION_UNDEFINED;
    if (theirs->dw_value_type == DW_EXPR_VAL_OFFSET)
        return usp_location_equal(*ours, usp_is(USP_CFA, offset));
    return usp_location_equal(*ours, theirs->dw_offset_relevant ? usp_at(USP_CFA, offset)
                                                                : usp_is(theirs->dw_regnum, 0));
}

static bool same_row(const usp_rule *rule, const Dwarf_Regtable3 *table) {
    const Dwarf_Regtable_Entry3 *cfa = &table->rt3_cfa_rule;
    bool is_same =
        cfa->dw_value_type == DW_EXPR_EXPRESSION
            ? same_expression(rule, rule->cfa, cfa, USP_LOCATION_IS_EXPRESSION)
            : usp_location_equal(rule->cfa,
                                 usp_is(cfa->dw_regnum, (int32_t)cfa->dw_offset_or_block_len));
    for (unsigned reg = 0; reg < COLUMNS; reg++)
        is_same &= same_register(rule, reg, &table->rt3_rules[reg]);
    return is_same;
}

/* Asks both at the first and the last byte of each of our rows, so a boundary cannot differ. */
static void compare_fde(const usp_image *image, Dwarf_Fde fde) {
    Dwarf_Addr start, row_start;
    Dwarf_Unsigned length;
    Dwarf_Error error;
    dwarf_get_fde_range(fde, &start, &length, NULL, NULL, NULL, NULL, NULL, &error);
    for (uint64_t pc = start; pc < start + length; rows++) {
        usp_answer answer;
        const usp_front_end *source;
        Dwarf_Regtable_Entry3 columns[TABLE_SIZE];
        Dwarf_Regtable3 table = {.rt3_reg_table_size = TABLE_SIZE, .rt3_rules = columns};
        bool is_same = usp_image_find_rule(image, (usp_query){pc, false}, NULL, &answer, &source) ==
                       USP_LOOKUP_FOUND;
        static usp_bookmark bookmark;
        usp_answer resumed;
        is_same = is_same &&
                  usp_image_find_rule(image, (usp_query){pc, false}, &bookmark, &resumed,
                                      &source) == USP_LOOKUP_FOUND &&
                  resumed.row_end == answer.row_end && usp_rule_equal(&resumed.rule, &answer.rule);
        uint64_t ends[] = {pc, is_same ? answer.row_end - 1 : pc};
        for (size_t i = 0; is_same && i < 2; i++)
            is_same = dwarf_get_fde_info_for_all_regs3(fde, ends[i], &table, &row_start, &error) ==
                          DW_DLV_OK &&
                      row_start == pc && same_row(&answer.rule, &table);
        if (!is_same && wrong++ < 10)
            (void)fprintf(stderr, "the row at 0x%llx differs\n", (unsigned long long)pc);
        pc = ends[1] + 1;
    }
}

static bool compare_file(const char *path) {
    usp_image_file *file;
    Dwarf_Debug debug;
    Dwarf_Error error;
    int descriptor = open(path, O_RDONLY);
    if (usp_image_cache_open(path, 0, 0, &file, NULL) != USP_OK ||
        dwarf_init(descriptor, DW_DLC_READ, NULL, NULL, &debug, &error) != DW_DLV_OK)
        return false;
    dwarf_set_frame_rule_table_size(debug, TABLE_SIZE);
    dwarf_set_frame_rule_initial_value(debug, UNSET);
    dwarf_set_frame_same_value(debug, SAME);
    dwarf_set_frame_undefined_value(debug, UNDEFINED);
    dwarf_set_frame_cfa_value(debug, CFA);
    for (int is_eh = 0; is_eh < 2; is_eh++) {
        Dwarf_Cie *cies;
        Dwarf_Fde *fdes;
        Dwarf_Signed cie_count, fde_count;
        if ((is_eh ? dwarf_get_fde_list_eh : dwarf_get_fde_list)(debug, &cies, &cie_count, &fdes,
                                                                 &fde_count, &error) != DW_DLV_OK)
            continue;
        for (Dwarf_Signed i = 0; i < fde_count; i++)
            compare_fde(&file->image, fdes[i]);
        dwarf_fde_cie_list_dealloc(debug, cies, cie_count, fdes, fde_count);
    }
    dwarf_finish(debug, &error);
    close(descriptor);
    usp_image_file_release(file);
    return true;
}

int main(int count, char **words) {
    for (int i = 1; i < count; i++)
        if (!compare_file(words[i]))
            return 2;
    printf("{\"rows\":%lu,\"wrong\":%lu}\n", rows, wrong);
    return 0;
}
