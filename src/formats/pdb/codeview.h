/* What the parts of the PDB name reader share. Addresses are source addresses. */
#ifndef USP_FORMATS_PDB_CODEVIEW_H
#define USP_FORMATS_PDB_CODEVIEW_H

#include "base/alloc.h"
#include "base/intervals.h"
#include "formats/pdb/names.h"

typedef struct usp_cv_record {
    uint16_t kind;
    usp_reader fields;
} usp_cv_record;

/* Symbol and type records alike are a length, a kind and fields. False at the end. */
static inline bool usp_cv_next_record(usp_reader *records, usp_cv_record *record) {
    if (usp_reader_left(records) < 4)
        return false;
    record->fields = usp_reader_at(usp_read_span(records, usp_read16(records)), 0);
    record->kind = usp_read16(&record->fields);
    return !records->problem;
}

typedef struct usp_cv_procedure {
    usp_interval code;
    uint64_t entry; /* Differs from the start for code that was split off. */
    const char *name;
    const struct usp_cv_procedure *parent; /* Of code that was split off. */
    uint32_t chunk; /* Such parts are numbered from 1, in the order of their records. */
    uint32_t part_count;
    size_t children; /* Offsets in the module's symbols. */
    size_t children_end;
} usp_cv_procedure;

typedef struct usp_cv_line {
    usp_interval code;
    uint32_t file; /* An offset in the module's checksums. */
    uint32_t line;
    uint32_t column;
} usp_cv_line;

/* Where an inlined function's source begins. */
typedef struct usp_cv_inlinee {
    uint64_t id;
    uint32_t file;
    uint32_t line;
    const char *name; /* Once it has been needed. */
} usp_cv_inlinee;

typedef struct usp_cv_module {
    uint16_t stream;
    uint32_t symbols_size;
    uint32_t old_lines_size;
    uint32_t lines_size;
    bool is_parsed;
    usp_span symbols;
    usp_span checksums;
    USP_VECTOR(usp_cv_procedure) procedures;
    USP_VECTOR(usp_cv_line) lines;
    USP_VECTOR(usp_cv_inlinee) inlinees;
} usp_cv_module;

typedef struct usp_cv_contribution {
    usp_interval code;
    uint16_t module;
} usp_cv_contribution;

/* The stream of types or of ids. */
typedef struct usp_cv_types {
    bool is_indexed;
    usp_span records;
    uint32_t first;
    USP_VECTOR(size_t) offsets;
} usp_cv_types;

struct usp_pdb_names {
    const usp_pdb *pdb;
    const char *problem;
    usp_span strings;
    size_t unparsed; /* Bytes of the file. Modules that share a stream must not multiply them. */
    USP_VECTOR(usp_cv_module) modules;
    USP_VECTOR(usp_cv_contribution) contributions;
    usp_cv_types types;
    usp_cv_types ids;
    usp_arena arena;
};

/* Records that memory ran out unless `succeeded`, which it returns. */
static inline bool usp_cv_check_memory(usp_pdb_names *names, bool succeeded) {
    if (!succeeded)
        names->problem = "out of memory";
    return succeeded;
}

void usp_cv_parse_module(usp_pdb_names *names, usp_cv_module *module);

const char *usp_cv_file_name(const usp_pdb_names *names, const usp_cv_module *module,
                             uint32_t file);

/* The qualified name of the function with this id, or NULL. */
const char *usp_cv_function_name(usp_pdb_names *names, uint32_t id);

/* Stores the calls inlined at `address`, outermost first, and returns how many. */
size_t usp_cv_inlined_calls(usp_pdb_names *names, usp_cv_module *module,
                            const usp_cv_procedure *procedure, uint64_t address,
                            usp_pdb_place *places, size_t capacity);

#endif
