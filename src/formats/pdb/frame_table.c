/* A PDB's frame data and FPO records as one table of unwind rules. */
#include "formats/pdb/pdb.h"

#include "base/intervals.h"
#include "formats/postfix/postfix.h"

enum { FRAME_DATA_SIZE = 32 };

typedef struct {
    usp_interval code;
    const uint8_t *bytes;
    bool is_fpo;
} record;

typedef struct {
    record *items;
    size_t count;
    usp_span programs;
    usp_span to_source;
    usp_bytecode_pool *pool;
} frame_table;

static bool decode(const frame_table *table, const uint8_t *bytes, bool is_fpo,
                   usp_frame_data *data) {
    if (is_fpo)
        return usp_frame_data_from_fpo(bytes, 0, data);
    const char *program = usp_span_string(table->programs, usp_load32(bytes + 20));
    uint64_t start = usp_load32(bytes);
    *data = (usp_frame_data){
        .code = {start, start + usp_load32(bytes + 4)},
        .local_size = usp_load32(bytes + 8),
        .parameter_size = usp_load32(bytes + 12),
        .program = {(const uint8_t *)program, program ? strlen(program) : 0},
        .saved_register_size = usp_load16(bytes + 26),
    };
    return true;
}

/* Each step of a prologue adds a record inside the one before. FPO is the last resort. */
static const record *innermost(const frame_table *table, uint64_t address, usp_range *function) {
    usp_interval_search search = usp_intervals_at(table, address);
    const record *best = NULL;
    for (const record *next; (next = usp_intervals_next(&search));) {
        if (!best || (best->is_fpo && !next->is_fpo))
            best = next;
        *function = (usp_range){next->code.start, next->code.end};
    }
    return best;
}

/* The part of a source range that lies in `block`, in the image's addresses. */
static usp_range moved(usp_range source, usp_range block, uint64_t shift) {
    uint64_t block_start = block.start + shift;
    uint64_t start = source.start > block_start ? source.start - shift : block.start;
    return (usp_range){start, usp_min(source.end - shift, block.end)};
}

static usp_lookup find_rule(const void *context, const usp_image *image, usp_query query,
                            usp_answer *answer) {
    (void)image;
    const frame_table *table = context;
    usp_range block, function = {0};
    uint64_t address = usp_query_address(query);
    uint64_t source = usp_omap_translate(table->to_source, address, &block);
    const record *found = source ? innermost(table, source, &function) : NULL;
    usp_frame_data data;
    if (!found || !decode(table, found->bytes, found->is_fpo, &data))
        return USP_LOOKUP_NONE;
    query.pc += source - address;
    usp_lookup lookup = usp_frame_data_rule(&data, table->pool, query, answer);
    answer->function = moved(function, block, source - address);
    size_t rank = usp_count_up_to(table->items, table->count, sizeof(record), source);
    if (rank < table->count)
        answer->row_end = usp_min(answer->row_end, table->items[rank].code.start);
    answer->row_end = usp_min(answer->row_end - (source - address), block.end);
    return lookup;
}

static bool next_in_source(const frame_table *table, uint64_t address, usp_range *function) {
    if (innermost(table, address, function))
        return true;
    size_t index = usp_count_up_to(table->items, table->count, sizeof(record), address);
    return index < table->count && innermost(table, table->items[index].code.start, function);
}

static bool next_function(const void *context, const usp_image *image, uint64_t address,
                          usp_range *function) {
    (void)image;
    const frame_table *table = context;
    if (!table->to_source.size)
        return next_in_source(table, address, function);
    for (usp_range block; address != UINT64_MAX; address = block.end) {
        uint64_t source = usp_omap_translate(table->to_source, address, &block);
        if (source && next_in_source(table, source, function)) {
            *function = moved(*function, block, source - address);
            if (function->start < function->end)
                return true;
        }
    }
    return false;
}

static void add_records(frame_table *table, usp_span stream, size_t size, bool is_fpo) {
    /* Some linkers put a word before the records. */
    for (size_t at = stream.size % size; at < stream.size; at += size) {
        usp_frame_data data;
        if (decode(table, stream.data + at, is_fpo, &data) && data.code.start < data.code.end)
            table->items[table->count++] =
                (record){{data.code.start, data.code.end, 0}, stream.data + at, is_fpo};
    }
}

bool usp_pdb_add_frame_table(usp_image *image, usp_arena *arena, usp_span frame_data,
                             usp_span fpo) {
    static const usp_front_end front_end = {"PDB frame data", find_rule, next_function};
    size_t count = frame_data.size / FRAME_DATA_SIZE + fpo.size / USP_FPO_RECORD_SIZE;
    if (!count)
        return true;
    const usp_pdb *pdb = usp_image_pdb(image);
    frame_table *table = usp_arena_alloc(arena, 1, sizeof *table);
    if (!table)
        return false;
    *table = (frame_table){
        .items = usp_arena_alloc(arena, count, sizeof(record)),
        .programs = usp_pdb_strings(pdb, arena, &image->problem),
        .to_source = pdb->to_source,
        .pool = usp_bytecode_pool_create(arena),
    };
    if (!table->items || !table->pool)
        return false;
    add_records(table, frame_data, FRAME_DATA_SIZE, false);
    add_records(table, fpo, USP_FPO_RECORD_SIZE, true);
    usp_intervals_index(table->items, table->count, sizeof(record));
    usp_image_add_table(image, &front_end, table);
    return true;
}
