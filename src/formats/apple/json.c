/* The .ips of macOS 12 and iOS 15 on: a line of JSON about the file, and the report as another
 * document. */
#include "base/match.h"
#include "base/text.h"
#include "formats/apple/report.h"

enum { DEEPEST = 32, MOST_VALUES = 2 << 20 };

/* json-c gives nothing of a document that is cut, so this finds how to close one. */
typedef struct {
    usp_span whole; /* Up to its last complete object or array. */
    char closers[DEEPEST + 1];
    size_t values;
} extent;

/* Returns where it stopped. */
static const char *measure(const char *start, extent *found) {
    char open[DEEPEST] = {0};
    size_t depth = 0;
    *found = (extent){0};
    const char *at = start;
    for (bool is_quoted = false; *at; at++) {
        if (*at == '"') {
            is_quoted = !is_quoted;
        } else if (is_quoted) {
            at += *at == '\\' && at[1];
        } else if (*at == '{' || *at == '[') {
            if (depth == DEEPEST)
                break;
            open[depth++] = *at == '{' ? '}' : ']';
            found->values += 4; /* json-c gives each a table. */
        } else if (*at == '}' || *at == ']') {
            found->whole = (usp_span){(const uint8_t *)start, (size_t)(at + 1 - start)};
            found->closers[--depth] = 0;
            for (size_t i = 0; i < depth; i++)
                found->closers[i] = open[depth - 1 - i];
            if (!depth)
                break;
        } else {
            found->values += *at == ',';
        }
    }
    return at;
}

static bool find_report(const char *text, extent *found) {
    for (const char *at = text; (at = strchr(at, '{'));) {
        if (at[1 + strspn(at + 1, " \t\n")] != '"') {
            at++;
            continue;
        }
        at = measure(at, found);
        if (usp_span_contains(found->whole, "\"threads\""))
            return true;
    }
    return false;
}

#if USP_WITH_JSON_C

#include "base/import.h"

#include <inttypes.h>
#include <json-c/json.h>

#define JSON_C_FUNCTIONS(F) \
    F(json_object_array_get_idx) \
    F(json_object_array_length) \
    F(json_object_get_boolean) \
    F(json_object_get_string) \
    F(json_object_get_uint64) \
    F(json_object_is_type) \
    F(json_object_object_get) \
    F(json_object_put) \
    F(json_tokener_error_desc) \
    F(json_tokener_free) \
    F(json_tokener_get_error) \
    F(json_tokener_new_ex) \
    F(json_tokener_parse_ex) \
    F(json_object_get_object)
static USP_TABLE_OF(JSON_C_FUNCTIONS) USP_IMPORT(json_c, JSON_C, JSON_C_FUNCTIONS);

/* Each of these takes NULL, or a value of another type, for an empty one. */

static json_object *member(const json_object *object, const char *key) {
    return json_c.json_object_object_get(object, key);
}

static const struct lh_entry *first_member(const json_object *object) {
    const struct lh_table *members = json_c.json_object_get_object(object);
    return members ? members->head : NULL;
}

static size_t length_of(const json_object *array) {
    return json_c.json_object_is_type(array, json_type_array)
               ? json_c.json_object_array_length(array)
               : 0;
}

static uint64_t number_at(const json_object *object, const char *key) {
    return json_c.json_object_get_uint64(member(object, key));
}

static const char *text_of(json_object *value) {
    return json_c.json_object_is_type(value, json_type_string)
               ? json_c.json_object_get_string(value)
               : "";
}

static const char *keep(usp_apple_report *report, const char *text) {
    return usp_apple_keep(report, usp_trimmed(text, text + strlen(text)));
}

static const char *keep_at(usp_apple_report *report, const json_object *object, const char *key) {
    return keep(report, text_of(member(object, key)));
}

/* "first (second)", as the text form has it. */
static const char *keep_pair(usp_apple_report *report, const json_object *object, const char *first,
                             const char *second) {
    char both[512];
    usp_text text = usp_text_in(both, sizeof both);
    usp_text_add(&text, "%s", text_of(member(object, first)));
    if (*text_of(member(object, second)))
        usp_text_add(&text, " (%s)", text_of(member(object, second)));
    return keep(report, both);
}

static void add_lines(usp_text *text, const json_object *lines) {
    for (size_t i = 0; i < length_of(lines); i++)
        usp_text_add(text, "%s%s", text->length ? "\n" : "",
                     text_of(json_c.json_object_array_get_idx(lines, i)));
}

static void read_messages(usp_apple_report *report, const json_object *root) {
    char buffer[4096];
    usp_text text = usp_text_in(buffer, sizeof buffer);
    json_object *by_image = member(root, "asi"), *termination = member(root, "termination");
    for (const struct lh_entry *entry = first_member(by_image); entry; entry = entry->next)
        add_lines(&text, entry->v);
    report->fields[USP_APPLE_MESSAGE] = keep(report, buffer);
    if (!termination)
        return;
    text = usp_text_in(buffer, sizeof buffer);
    usp_text_add(&text, "Namespace %s, Code %" PRIu64 " %s",
                 text_of(member(termination, "namespace")), number_at(termination, "code"),
                 text_of(member(termination, "indicator")));
    add_lines(&text, member(termination, "reasons"));
    add_lines(&text, member(termination, "details"));
    report->fields[USP_APPLE_TERMINATION] = keep(report, buffer);
}

static void read_fields(usp_apple_report *report, const json_object *root) {
    static const char *const keys[USP_APPLE_FIELDS] = {
        [USP_APPLE_PROCESS] = "procName",      [USP_APPLE_PATH] = "procPath",
        [USP_APPLE_INCIDENT] = "incident",     [USP_APPLE_MODEL] = "modelCode",
        [USP_APPLE_CPU] = "cpuType",           [USP_APPLE_TIME] = "captureTime",
        [USP_APPLE_LAUNCH_TIME] = "procLaunch"};
    const char **fields = report->fields;
    for (size_t i = 0; i < USP_COUNT(keys); i++)
        fields[i] = keys[i] ? keep_at(report, root, keys[i]) : NULL;
    const json_object *bundle = member(root, "bundleInfo"), *exception = member(root, "exception");
    fields[USP_APPLE_IDENTIFIER] = keep_at(report, bundle, "CFBundleIdentifier");
    fields[USP_APPLE_VERSION] =
        keep_pair(report, bundle, "CFBundleShortVersionString", "CFBundleVersion");
    fields[USP_APPLE_OS_VERSION] = keep_pair(report, member(root, "osVersion"), "train", "build");
    fields[USP_APPLE_EXCEPTION] = keep_pair(report, exception, "type", "signal");
    fields[USP_APPLE_SUBTYPE] = keep_at(report, exception, "subtype");
    fields[USP_APPLE_CODES] = keep_at(report, exception, "codes");
    report->pid = (uint32_t)number_at(root, "pid");
    read_messages(report, root);
}

static void read_images(usp_apple_report *report, const json_object *images) {
    report->lists_images = images != NULL;
    for (size_t i = 0; i < length_of(images); i++) {
        const json_object *entry = json_c.json_object_array_get_idx(images, i);
        usp_apple_image image = {number_at(entry, "base"),
                                 number_at(entry, "size"),
                                 keep_at(report, entry, "name"),
                                 keep_at(report, entry, "path"),
                                 keep_at(report, entry, "CFBundleShortVersionString"),
                                 ""};
        const char *uuid = text_of(member(entry, "uuid"));
        usp_apple_match_uuid(&uuid, image.uuid);
        if (image.base)
            (void)usp_vector_push(&report->images, image);
    }
}

static void read_frames(usp_apple_report *report, const json_object *frames,
                        const json_object *images) {
    for (size_t i = 0; i < length_of(frames); i++) {
        const json_object *entry = json_c.json_object_array_get_idx(frames, i);
        if (json_c.json_object_get_boolean(member(entry, "inline")))
            continue;
        uint64_t index = number_at(entry, "imageIndex");
        uint64_t base =
            index < length_of(images)
                ? number_at(json_c.json_object_array_get_idx(images, (size_t)index), "base")
                : 0;
        usp_apple_frame frame = {.pc = base + number_at(entry, "imageOffset"),
                                 .base = base,
                                 .function = keep_at(report, entry, "symbol"),
                                 .file = keep_at(report, entry, "sourceFile"),
                                 .line = (uint32_t)number_at(entry, "sourceLine")};
        usp_apple_add_frame(report, &frame);
    }
}

static void add_register(usp_apple_report *report, const char *name, const json_object *state) {
    usp_apple_register found = {keep(report, name), number_at(state, "value")};
    if (found.name && member(state, "value"))
        (void)usp_vector_push(&report->registers, found);
}

static void read_registers(usp_apple_report *report, json_object *state) {
    for (const struct lh_entry *entry = first_member(state); entry; entry = entry->next)
        add_register(report, entry->k, entry->v);
    const json_object *general = member(state, "x");
    for (size_t i = 0; i < length_of(general); i++) {
        char name[24];
        usp_text text = usp_text_in(name, sizeof name);
        usp_text_add(&text, "x%zu", i);
        add_register(report, name, json_c.json_object_array_get_idx(general, i));
    }
}

static void read_threads(usp_apple_report *report, const json_object *root) {
    const json_object *threads = member(root, "threads"), *images = member(root, "usedImages");
    const json_object *faulting = member(root, "faultingThread");
    for (size_t i = 0; i < length_of(threads); i++) {
        const json_object *thread = json_c.json_object_array_get_idx(threads, i);
        const char *name = keep_at(report, thread, member(thread, "name") ? "name" : "queue");
        if (!usp_apple_add_thread(report, number_at(thread, "id"), name, false))
            return;
        read_frames(report, member(thread, "frames"), images);
        bool has_crashed = faulting ? json_c.json_object_get_uint64(faulting) == i
                                    : json_c.json_object_get_boolean(member(thread, "triggered"));
        if (has_crashed && !report->crashed_thread) {
            report->crashed_thread = report->threads.count;
            read_registers(report, member(thread, "threadState"));
        }
    }
    const json_object *thrown = member(root, "lastExceptionBacktrace");
    if (length_of(thrown) && usp_apple_add_thread(report, 0, USP_APPLE_THROWN, false))
        read_frames(report, thrown, images);
}

static usp_status read_document(const extent *document, usp_apple_report *report,
                                usp_error *error) {
    if (usp_import(&json_c.library, error) != USP_OK)
        return USP_ERROR_UNSUPPORTED;
    json_tokener *tokener = json_c.json_tokener_new_ex(DEEPEST + 1);
    if (!tokener)
        return usp_fail_no_memory(error);
    json_object *root = json_c.json_tokener_parse_ex(tokener, (const char *)document->whole.data,
                                                     (int)document->whole.size);
    if (json_c.json_tokener_get_error(tokener) == json_tokener_continue)
        root = json_c.json_tokener_parse_ex(tokener, document->closers, -1);
    const char *problem = json_c.json_tokener_error_desc(json_c.json_tokener_get_error(tokener));
    json_c.json_tokener_free(tokener);
    if (!root)
        return usp_fail(error, USP_ERROR_FORMAT, "the JSON of the .ips is damaged: %s", problem);
    read_fields(report, root);
    read_images(report, member(root, "usedImages"));
    read_threads(report, root);
    json_c.json_object_put(root);
    return USP_OK;
}

#else

static usp_status read_document(const extent *document, usp_apple_report *report,
                                usp_error *error) {
    (void)document, (void)report;
    return usp_fail(error, USP_ERROR_UNSUPPORTED,
                    "an .ips needs json-c, which this build leaves out");
}

#endif

usp_status usp_apple_read_json(const char *text, usp_apple_report *report, usp_error *error) {
    extent document;
    if (!find_report(text, &document))
        return USP_ERROR_NOT_FOUND;
    if (document.values > MOST_VALUES)
        return usp_fail(error, USP_ERROR_LIMIT, "the .ips has more than two million values");
    return read_document(&document, report, error);
}
