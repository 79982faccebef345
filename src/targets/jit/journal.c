#include "targets/jit/journal.h"

static bool keep_table(usp_jit_journal *journal, usp_jit_code code) {
    if (code.eh_frame.size) {
        code.eh_frame.data =
            (uint8_t *)usp_arena_text(&journal->arena, code.eh_frame.data, code.eh_frame.size);
        if (!code.eh_frame.data)
            return false;
    }
    code.name = NULL;
    return usp_vector_push(&journal->tables, code);
}

static bool add(void *context, const usp_jit_code *code) {
    usp_jit_journal *journal = context;
    /* Code without a table matters to a walk only where it may replace code with one. */
    if ((code->eh_frame.size || (code->time && journal->tables.count)) &&
        !keep_table(journal, *code))
        return false;
    if (!code->name || !*code->name)
        return true;
    usp_jit_name name = {{code->range.start, code->range.end, 0},
                         code->time,
                         journal->names.count,
                         usp_arena_string(&journal->arena, code->name)};
    return name.name && usp_vector_push(&journal->names, name);
}

usp_jit_visitor usp_journal_visitor(usp_jit_journal *journal) {
    return (usp_jit_visitor){add, journal};
}

bool usp_journal_read_files(usp_jit_journal *journal) {
    usp_jit_visitor visitor = usp_journal_visitor(journal);
    usp_status status = USP_OK;
    if (journal->jitdump)
        status = usp_read_jitdump(journal->jitdump, &journal->jitdump_mark, visitor, NULL);
    if (journal->perf_map && status != USP_ERROR_NO_MEMORY)
        status = usp_read_perf_map(journal->perf_map, &journal->perf_map_mark, visitor, NULL);
    return status != USP_ERROR_NO_MEMORY;
}

bool usp_journal_place(usp_jit_journal *journal, usp_space *space, uint64_t time) {
    while (journal->placed < journal->tables.count &&
           journal->tables.items[journal->placed].time <= time)
        if (!usp_space_place_code(space, &journal->tables.items[journal->placed++]))
            return false;
    return true;
}

/* The latest that existed by then, a dated one before any other; failing that, the earliest. */
static bool is_better(const usp_jit_name *one, const usp_jit_name *other, uint64_t time) {
    if (one->time > time || other->time > time)
        return one->time < other->time;
    return one->time != other->time ? one->time > other->time : one->order > other->order;
}

const char *usp_journal_name(usp_jit_journal *journal, uint64_t address, uint64_t time) {
    if (journal->indexed < journal->names.count)
        usp_intervals_index(journal->names.items, journal->names.count, sizeof(usp_jit_name));
    journal->indexed = journal->names.count;
    usp_interval_search search = usp_intervals_at(&journal->names, address);
    const usp_jit_name *best = usp_intervals_next(&search);
    for (const usp_jit_name *next; best && (next = usp_intervals_next(&search));)
        best = is_better(next, best, time) ? next : best;
    return best ? best->name : NULL;
}

void usp_journal_free(usp_jit_journal *journal) {
    usp_interner_free(&journal->gdb_objects);
    usp_free(journal->names.items);
    usp_free(journal->tables.items);
    usp_arena_free(&journal->arena);
}
