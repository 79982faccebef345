/* The streams of types and ids, as far as the names of inlined functions need them. */
#include "formats/pdb/codeview.h"

#include "base/text.h"

enum { TYPE_STREAM = 2, ID_STREAM = 4 };
enum {
    LF_CLASS = 0x1504,
    LF_STRUCTURE = 0x1505,
    LF_UNION = 0x1506,
    LF_INTERFACE = 0x1519,
    LF_FUNC_ID = 0x1601,
    LF_MFUNC_ID = 0x1602,
    LF_SUBSTR_LIST = 0x1604,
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

/* `*prefix` receives the id of a list of strings that come before this one, or 0. */
static const char *string_of(usp_pdb_names *names, uint32_t id, uint32_t *prefix) {
    usp_cv_record string = record_of(names, ID_STREAM, id);
    bool is_string = string.kind == LF_STRING_ID;
    *prefix = is_string ? usp_read32(&string.fields) : 0;
    return is_string ? usp_read_string(&string.fields) : "";
}

/* Here alone MSVC calls an anonymous namespace by its mangled name, such as "?A0xc3a0617d". */
static void add_scope(usp_text *text, const char *scope) {
    for (const char *mark; text->length < USP_LONGEST_STRING && (mark = strstr(scope, "?A0x"));) {
        usp_text_add(text, "%.*s`anonymous namespace'", (int)(mark - scope), scope);
        scope = mark + 4 + strspn(mark + 4, "0123456789abcdef");
    }
    usp_text_add(text, "%s", scope);
}

static void add_namespace(usp_pdb_names *names, usp_text *text, uint32_t id) {
    uint32_t prefix;
    const char *last = string_of(names, id, &prefix);
    usp_cv_record list = prefix ? record_of(names, ID_STREAM, prefix) : (usp_cv_record){0};
    uint32_t count = list.kind == LF_SUBSTR_LIST ? usp_read32(&list.fields) : 0;
    for (; count && usp_reader_left(&list.fields) && text->length < USP_LONGEST_STRING; count--)
        add_scope(text, string_of(names, usp_read32(&list.fields), &prefix));
    add_scope(text, last);
}

static void add_function(usp_pdb_names *names, usp_text *text, usp_cv_record function) {
    uint32_t parent = usp_read32(&function.fields);
    usp_reader_skip(&function.fields, 4);
    if (function.kind == LF_MFUNC_ID)
        add_scope(text, class_name(names, parent));
    else
        add_namespace(names, text, parent);
    usp_text_add(text, "%s%s", text->length ? "::" : "", usp_read_string(&function.fields));
}

const char *usp_cv_function_name(usp_pdb_names *names, uint32_t id) {
    usp_cv_record function = record_of(names, ID_STREAM, id);
    if (function.kind != LF_FUNC_ID && function.kind != LF_MFUNC_ID)
        return NULL;
    char short_name[512];
    usp_text text = usp_text_in(short_name, sizeof short_name);
    add_function(names, &text, function);
    if (text.length < sizeof short_name)
        return usp_arena_text(&names->arena, short_name, text.length);
    char *name = usp_arena_alloc(&names->arena, text.length + 1, 1);
    text = usp_text_in(name, name ? text.length + 1 : 0);
    add_function(names, &text, function);
    return name;
}
