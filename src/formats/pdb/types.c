/* The streams of types and ids, as far as the names of inlined functions need them. */
#include "formats/pdb/codeview.h"

enum { TYPE_STREAM = 2, ID_STREAM = 4 };
enum {
    LF_CLASS = 0x1504,
    LF_STRUCTURE = 0x1505,
    LF_UNION = 0x1506,
    LF_INTERFACE = 0x1519,
    LF_FUNC_ID = 0x1601,
    LF_MFUNC_ID = 0x1602,
    LF_STRING_ID = 0x1605
};

static void index_types(usp_pdb_names *names, usp_cv_types *types, uint32_t stream) {
    types->is_indexed = true;
    usp_span bytes =
        usp_msf_stream(&names->pdb->msf, stream, UINT32_MAX, &names->arena, &names->problem);
    usp_reader header = usp_reader_at(bytes, 4);
    types->records = usp_span_from(bytes, usp_read32(&header));
    types->first = usp_read32(&header);
    usp_reader records = usp_reader_at(types->records, 0);
    usp_cv_record record;
    for (size_t at = 0; usp_cv_next_record(&records, &record); at = records.offset)
        if (!usp_cv_check_memory(names, usp_vector_push(&types->offsets, at)))
            return;
}

/* A record of kind 0 if there is none. */
static usp_cv_record record_of(usp_pdb_names *names, uint32_t stream, uint32_t index) {
    usp_cv_types *types = stream == ID_STREAM ? &names->ids : &names->types;
    if (!types->is_indexed)
        index_types(names, types, stream);
    usp_cv_record record = {0};
    if (index - types->first < types->offsets.count) {
        usp_reader at = usp_reader_at(types->records, types->offsets.items[index - types->first]);
        usp_cv_next_record(&at, &record);
    }
    return record;
}

/* A small number stands for itself; otherwise a tag gives the size of what follows. */
static void skip_numeric(usp_reader *fields) {
    static const uint8_t sizes[] = {1, 2, 2, 4, 4, 4, 8, 10, 16, 8, 8};
    uint16_t tag = usp_read16(fields);
    if (tag >= 0x8000 && tag < 0x8000 + USP_COUNT(sizes))
        usp_reader_skip(fields, sizes[tag - 0x8000]);
}

static const char *class_name(usp_pdb_names *names, uint32_t index) {
    usp_cv_record type = record_of(names, TYPE_STREAM, index);
    if (type.kind != LF_CLASS && type.kind != LF_STRUCTURE && type.kind != LF_INTERFACE &&
        type.kind != LF_UNION)
        return "";
    usp_reader_skip(&type.fields, type.kind == LF_UNION ? 8 : 16);
    skip_numeric(&type.fields);
    return usp_read_string(&type.fields);
}

static const char *namespace_name(usp_pdb_names *names, uint32_t id) {
    usp_cv_record string = record_of(names, ID_STREAM, id);
    usp_reader_skip(&string.fields, 4);
    return string.kind == LF_STRING_ID ? usp_read_string(&string.fields) : "";
}

const char *usp_cv_function_name(usp_pdb_names *names, uint32_t id) {
    usp_cv_record function = record_of(names, ID_STREAM, id);
    if (function.kind != LF_FUNC_ID && function.kind != LF_MFUNC_ID)
        return NULL;
    uint32_t parent = usp_read32(&function.fields);
    usp_reader_skip(&function.fields, 4);
    const char *name = usp_read_string(&function.fields);
    const char *scope =
        function.kind == LF_MFUNC_ID ? class_name(names, parent) : namespace_name(names, parent);
    if (!scope[0])
        return name;
    char *qualified = usp_format_string("%s::%s", scope, name);
    const char *kept = qualified ? usp_arena_string(&names->arena, qualified) : NULL;
    usp_free(qualified);
    return kept ? kept : name;
}
