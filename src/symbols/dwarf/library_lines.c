/* Line tables, from libdwarf's handles into plain structs. */
#include "symbols/dwarf/adapter.h"

#if USP_WITH_LIBDWARF

#include "symbols/dwarf/guard.h"
#include "symbols/dwarf/library.h"
#include "symbols/dwarf/raw.h"

static void visit_files(usp_dwarf *dwarf, Dwarf_Line_Context table, Dwarf_Unsigned version,
                        const usp_line_visitor *visitor) {
    enum { MOST_FILES = 1 << 15 }; /* libdwarf goes through the list for each. */
    Dwarf_Signed first, count, end;
    if (!TRY(dwarf, dwarf_srclines_files_indexes, table, &first, &count, &end))
        return;
    for (Dwarf_Signed i = first; i < end && i < MOST_FILES; i++) {
        const char *name, *directory = NULL;
        Dwarf_Unsigned index, time, size;
        Dwarf_Form_Data16 *digest;
        if (!TRY(dwarf, dwarf_srclines_files_data_b, table, i, &name, &index, &time, &size,
                 &digest))
            return;
        /* Before version 5, directory 0 is the unit's own and is not in the table. */
        if (index || version >= 5)
            TRY(dwarf, dwarf_srclines_include_dir_data, table, (Dwarf_Signed)index, &directory);
        visitor->file(visitor->context, (uint64_t)i, usp_dwarf_load_string(dwarf, directory),
                      usp_dwarf_load_string(dwarf, name));
    }
}

/* The release of 2021 reports the start of an epilogue as the end of a sequence too. */
static bool ends_sequence(usp_dwarf *dwarf, Dwarf_Line row) {
    Dwarf_Bool is_end = false, ends_prologue, begins_epilogue = false;
    Dwarf_Unsigned instruction_set, discriminator;
    if (!TRY(dwarf, dwarf_lineendsequence, row, &is_end) || !is_end)
        return false;
    TRY(dwarf, dwarf_prologue_end_etc, row, &ends_prologue, &begins_epilogue, &instruction_set,
        &discriminator);
    return !begins_epilogue;
}

/* In DWARF 5 the release of 2021 also starts each sequence in file 0 instead of 1. This follows the
 * opcodes in step with its rows, only to see whether the sequence has set a file yet. */
typedef struct {
    usp_reader program;
    usp_span operand_counts; /* Of the standard opcodes, from 1. */
    bool has_set_file;
} file_tracker;

static file_tracker track_files(usp_dwarf *dwarf, Dwarf_Line_Context table) {
    Dwarf_Unsigned offset = 0;
    TRY(dwarf, dwarf_srclines_table_offset, table, &offset);
    usp_raw_lines raw = usp_raw_line_table(dwarf->sections[USP_DEBUG_LINE], offset);
    return (file_tracker){usp_reader_at(raw.program, 0), raw.operand_counts, false};
}

static bool next_row_has_file(file_tracker *tracker) {
    usp_reader *program = &tracker->program;
    while (usp_reader_left(program)) {
        uint8_t opcode = usp_read8(program);
        if (opcode > tracker->operand_counts.size || opcode == DW_LNS_copy)
            break;
        if (opcode == 0) {
            usp_span extended = usp_read_span(program, usp_read_uleb(program));
            if (extended.size && extended.data[0] == DW_LNE_end_sequence)
                return tracker->has_set_file = false;
        } else if (opcode == DW_LNS_fixed_advance_pc) {
            usp_reader_skip(program, 2);
        } else {
            for (unsigned i = tracker->operand_counts.data[opcode - 1]; i > 0; i--)
                usp_read_sleb(program);
        }
        tracker->has_set_file |= opcode == DW_LNS_set_file;
    }
    return tracker->has_set_file;
}

static void visit_rows(usp_dwarf *dwarf, Dwarf_Line_Context table, Dwarf_Unsigned version,
                       const usp_line_visitor *visitor) {
    Dwarf_Line *rows;
    Dwarf_Signed count;
    if (!TRY(dwarf, dwarf_srclines_from_linecontext, table, &rows, &count))
        return;
    file_tracker tracker = track_files(dwarf, table);
    for (Dwarf_Signed i = 0; i < count; i++) {
        Dwarf_Addr address = 0;
        Dwarf_Unsigned line = 0, file = 0, column = 0;
        TRY(dwarf, dwarf_lineaddr, rows[i], &address);
        TRY(dwarf, dwarf_lineno, rows[i], &line);
        TRY(dwarf, dwarf_line_srcfileno, rows[i], &file);
        TRY(dwarf, dwarf_lineoff_b, rows[i], &column);
        if (USP_LIBDWARF_IS_OLD && version >= 5 && !next_row_has_file(&tracker))
            file = 1;
        visitor->row(visitor->context,
                     (usp_line_row){address, (uint32_t)line, (uint32_t)file, (uint32_t)column},
                     ends_sequence(dwarf, rows[i]));
    }
}

static bool has_fit_table(usp_dwarf *dwarf, Dwarf_Die root, uint64_t *budget) {
    Dwarf_Attribute attribute;
    Dwarf_Off offset;
    usp_span lines = dwarf->sections[USP_DEBUG_LINE];
    if (!lines.size || !TRY(dwarf, dwarf_attr, root, DW_AT_stmt_list, &attribute))
        return false;
    bool has_offset = TRY(dwarf, dwarf_global_formref, attribute, &offset);
    dwarf_dealloc_attribute(attribute);
    return has_offset &&
           usp_dwarf_load(dwarf, usp_span_clip(lines, offset, USP_LONGEST_UNIT_HEADER)) &&
           usp_dwarf_load(dwarf, usp_raw_line_table(lines, offset).unit.body.span) &&
           usp_dwarf_guard(dwarf, usp_guard_lines(lines, offset, budget));
}

void usp_dwarf_lines(usp_dwarf *file, uint64_t root_offset, const usp_line_visitor *visitor) {
    Dwarf_Die root;
    usp_dwarf *dwarf = usp_dwarf_find(file, root_offset, &root);
    if (!dwarf)
        return;
    Dwarf_Unsigned version;
    Dwarf_Small table_count;
    Dwarf_Line_Context table;
    if (has_fit_table(dwarf, root, &file->line_budget) &&
        TRY(dwarf, dwarf_srclines_b, root, &version, &table_count, &table)) {
        visit_files(dwarf, table, version, visitor);
        visit_rows(dwarf, table, version, visitor);
        dwarf_srclines_dealloc_b(table);
    }
    dwarf_dealloc_die(root);
}

#endif
