#include "symbols/dwarf/line_table.h"

#if USP_WITH_LIBDWARF

#include "symbols/dwarf/libdwarf_object.h"
#include "symbols/dwarf/line_header.h"

static void visit_files(usp_libdwarf_object *object, const usp_line_visitor *visitor) {
    enum { MOST_FILES = 1 << 15 }; /* libdwarf goes through the list for each. */
    Dwarf_Signed first, count, end;
    if (!TRY(object, dwarf_srclines_files_indexes, object->lines, &first, &count, &end))
        return;
    for (Dwarf_Signed i = first; i < end && i < MOST_FILES; i++) {
        const char *name, *directory = NULL;
        Dwarf_Unsigned index, time, size;
        Dwarf_Form_Data16 *digest;
        if (!TRY(object, dwarf_srclines_files_data_b, object->lines, i, &name, &index, &time, &size,
                 &digest))
            return;
        /* Before version 5, directory 0 is the unit's own and is not in the table. */
        if (index || object->version >= 5)
            TRY(object, dwarf_srclines_include_dir_data, object->lines, (Dwarf_Signed)index,
                &directory);
        visitor->file(visitor->context, (uint64_t)i, usp_libdwarf_string(object, directory),
                      usp_libdwarf_string(object, name));
    }
}

/* In DWARF 5 the release of 2021 also starts each sequence in file 0 instead of 1. This follows the
 * opcodes in step with its rows, only to see whether the sequence has set a file yet. */
typedef struct {
    usp_reader program;
    usp_span operand_counts; /* Of the standard opcodes, from 1. */
    bool has_set_file;
} file_tracker;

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

static void visit_rows(usp_libdwarf_object *object, const usp_line_header *header,
                       const usp_line_visitor *visitor) {
    Dwarf_Line *rows;
    Dwarf_Signed count;
    if (!TRY(object, dwarf_srclines_from_linecontext, object->lines, &rows, &count))
        return;
    file_tracker tracker = {usp_reader_at(header->program, 0), header->operand_counts, false};
    for (Dwarf_Signed i = 0; i < count; i++) {
        Dwarf_Addr address = 0;
        Dwarf_Unsigned line = 0, file = 0, column = 0, instruction_set, discriminator = 0;
        Dwarf_Bool is_end = false, ends_prologue, begins_epilogue = false;
        TRY(object, dwarf_lineaddr, rows[i], &address);
        TRY(object, dwarf_lineno, rows[i], &line);
        TRY(object, dwarf_line_srcfileno, rows[i], &file);
        TRY(object, dwarf_lineoff_b, rows[i], &column);
        if (USP_LIBDWARF_IS_OLD && object->version >= 5 && !next_row_has_file(&tracker))
            file = 1;
        TRY(object, dwarf_lineendsequence, rows[i], &is_end);
        TRY(object, dwarf_prologue_end_etc, rows[i], &ends_prologue, &begins_epilogue,
            &instruction_set, &discriminator);
        usp_line_row row = {address, (uint32_t)line, (uint32_t)file, (uint32_t)column,
                            (uint32_t)discriminator};
        /* The release of 2021 reports the start of an epilogue as the end of a sequence too. */
        visitor->row(visitor->context, row, is_end && !begins_epilogue);
    }
}

void usp_dwarf_lines(usp_dwarf *dwarf, const usp_unit_header *unit,
                     const usp_line_visitor *visitor) {
    usp_line_header header;
    if (!unit->line_table.kind || !dwarf->sections[USP_DEBUG_LINE].size ||
        !usp_read_line_header(dwarf, unit->line_table.number, &header) || !header.program.size)
        return;
    usp_libdwarf_object object;
    if (usp_libdwarf_open(&object, dwarf, header.table, unit->address_size)) {
        visit_files(&object, visitor);
        visit_rows(&object, &header, visitor);
    }
    usp_libdwarf_close(&object);
}

#endif
