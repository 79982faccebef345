#include "targets/jit/log.h"

static bool keep_table(usp_jit_log *jit_log, usp_jit_code code) {
    if (code.eh_frame.size) {
        code.eh_frame.data =
            (uint8_t *)usp_arena_text(&jit_log->arena, code.eh_frame.data, code.eh_frame.size);
        if (!code.eh_frame.data)
            return false;
    }
    code.name = NULL;
    return usp_vector_push(&jit_log->tables, code);
}

static bool add(void *context, const usp_jit_code *code) {
    usp_jit_log *jit_log = context;
    /* Code without a table matters to a walk only where it may replace code with one. */
    if ((code->eh_frame.size || (code->time && jit_log->tables.count)) &&
        !keep_table(jit_log, *code))
        return false;
    if (!code->name || !*code->name)
        return true;
    usp_jit_name name = {{code->range.start, code->range.end, 0},
                         code->time,
                         jit_log->names.count,
                         usp_arena_string(&jit_log->arena, code->name)};
    return name.name && usp_vector_push(&jit_log->names, name);
}

usp_jit_visitor usp_jit_log_visitor(usp_jit_log *jit_log) {
    return (usp_jit_visitor){add, jit_log};
}

bool usp_jit_log_read_files(usp_jit_log *jit_log) {
    usp_jit_visitor visitor = usp_jit_log_visitor(jit_log);
    usp_status status = USP_OK;
    if (jit_log->jitdump)
        status = usp_read_jitdump(jit_log->jitdump, &jit_log->jitdump_mark, visitor, NULL);
    if (jit_log->perf_map && status != USP_ERROR_NO_MEMORY)
        status = usp_read_perf_map(jit_log->perf_map, &jit_log->perf_map_mark, visitor, NULL);
    return status != USP_ERROR_NO_MEMORY;
}

bool usp_jit_log_place(usp_jit_log *jit_log, usp_space *space, uint64_t time) {
    while (jit_log->placed < jit_log->tables.count &&
           jit_log->tables.items[jit_log->placed].time <= time)
        if (!usp_space_place_code(space, &jit_log->tables.items[jit_log->placed++]))
            return false;
    return true;
}

/* The latest that existed by then, a dated one before any other; failing that, the earliest. */
static bool is_better(const usp_jit_name *one, const usp_jit_name *other, uint64_t time) {
    if (one->time > time || other->time > time)
        return one->time < other->time;
    return one->time != other->time ? one->time > other->time : one->order > other->order;
}

const char *usp_jit_log_name(usp_jit_log *jit_log, uint64_t address, uint64_t time) {
    if (jit_log->indexed < jit_log->names.count)
        usp_intervals_index(jit_log->names.items, jit_log->names.count, sizeof(usp_jit_name));
    jit_log->indexed = jit_log->names.count;
    usp_interval_search search = usp_intervals_at(&jit_log->names, address);
    const usp_jit_name *best = usp_intervals_next(&search);
    for (const usp_jit_name *next; best && (next = usp_intervals_next(&search));)
        best = is_better(next, best, time) ? next : best;
    return best ? best->name : NULL;
}

void usp_jit_log_free(usp_jit_log *jit_log) {
    usp_interner_free(&jit_log->gdb_objects);
    usp_free(jit_log->names.items);
    usp_free(jit_log->tables.items);
    usp_arena_free(&jit_log->arena);
}
