#include "pasted_modules.h"

#include "console.h"
#include "listed_modules.h"
#include "module_id.h"
#include "names.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUCKETS = 4096 };

typedef struct known_module {
    struct known_module *next_in_bucket, *next;
    pasted_module found;
    bool has_id;
    char key[];
} known_module;

static known_module *buckets[BUCKETS], *all;

static usp_module_info describe(const usp_module *module) {
    usp_module_info info = {.size = sizeof info};
    usp_module_describe(module, &info);
    return info;
}

static bool are_alike(const char *a, const char *b, size_t length) {
    for (size_t i = 0; i < length; i++)
        if (tolower((unsigned char)a[i]) != tolower((unsigned char)b[i]))
            return false;
    return true;
}

static bool has_id(const usp_module *module, const char *id) {
    const char *own = describe(module).code_id;
    for (; *id; id++)
        if (*id != '-' && !are_alike(own++, id, 1))
            return false;
    return !*own;
}

static bool is_same_name(const char *a, const char *b) {
    return are_alike(a, b, strlen(a) + 1);
}

/* Whether `own` is what the symbols of `name` are filed as: app.pdb, or libapp.so.debug. */
static bool holds_symbols_of(const char *own, const char *name) {
    static const char *const extensions[] = {".pdb", ".sym", ".debug", ".dbg", ".dSYM"};
    const char *extension = strrchr(own, '.');
    size_t stem = extension ? (size_t)(extension - own) : 0;
    for (size_t i = 0; extension && i < COUNT(extensions); i++)
        if (is_same_name(extension, extensions[i]) && are_alike(own, name, stem))
            return !name[stem] ||
                   (name + stem == strrchr(name, '.') && has_windows_extension(name));
    return false;
}

/* WinDbg leaves the extension out, and a library's soname the end of its version. */
static bool is_called(const usp_module *module, const char *path) {
    const char *name = name_in_path(path), *own = describe(module).name;
    size_t length = strlen(name);
    if (!are_alike(name, own, length))
        return holds_symbols_of(own, name);
    const char *rest = own + length;
    return !*rest || holds_symbols_of(own, name) ||
           (*rest == '.' &&
            (!strchr(name, '.') || (strstr(name, ".so") && !rest[strspn(rest, ".0123456789")])));
}

void widen_module_path(const char *line, usp_pasted_frame *frame) {
    enum { MOST_WORDS = 16 };
    char path[sizeof frame->module];
    const char *start = *frame->module ? strstr(line, frame->module) : NULL;
    size_t length = strlen(frame->module);
    while (start && !(start[length] && strchr("+([", start[length])))
        start = strstr(start + 1, frame->module);
    if (!start || start == line || start[-1] != ' ')
        return;
    const char *end = start + length;
    for (unsigned words = 0;
         start-- > line && words < MOST_WORDS && (size_t)(end - start) < sizeof path;) {
        if (*start == ' ' || (start > line && !strchr(" \t([\"'=<", start[-1])))
            continue;
        words++;
        (void)snprintf(path, sizeof path, "%.*s", (int)(end - start), start);
        path_kind kind = kind_of_path(path);
        if (kind != PATH_ABSENT && kind != PATH_FOLDER)
            memcpy(frame->module, path, strlen(path) + 1);
    }
}

static usp_symbols_info symbols_of(usp_module *module) {
    usp_symbols_info info = {.size = sizeof info};
    if (module)
        usp_symbolizer_describe(names_symbolizer(), module, &info);
    return info;
}

static pasted_module from_file(usp_module *module) {
    return (pasted_module){module, describe(module).base, module, false};
}

static pasted_module search(const usp_pasted_frame *frame) {
    static const char *const extensions[] = {"", ".exe", ".dll"};
    usp_module *module = NULL;
    for (size_t i = 0; i < COUNT(extensions) && !symbols_of(module).source; i++) {
        char name[sizeof frame->module + 4];
        (void)snprintf(name, sizeof name, "%s%s", frame->module, extensions[i]);
        usp_module *next = declare_named_module(name, frame->id);
        bool is_better = !module || symbols_of(next).source;
        usp_module_release(is_better ? module : next);
        module = is_better ? next : module;
    }
    pasted_module found = {.module = module};
    usp_symbols_info symbols = symbols_of(module);
    if (symbols.source && usp_module_open(symbols.path, 0, &found.file, NULL) == USP_OK)
        found.link_base = describe(found.file).base;
    return found;
}

static void release(pasted_module found) {
    if (found.file != found.module)
        usp_module_release(found.file);
    usp_module_release(found.module);
}

static pasted_module seek(const usp_pasted_frame *frame) {
    usp_module *module = frame->flags & USP_PASTED_ALONE ? declare_module(frame->module) : NULL;
    if (module)
        return (pasted_module){.module = module, .is_by_id = true};
    pasted_module found = search(frame);
    /* The file at the path in the text comes last, as the text may be from another machine. */
    if (symbols_of(found.module).source < USP_SYMBOLS_TABLE &&
        usp_module_open(frame->module, 0, &module, NULL) == USP_OK &&
        (!*frame->id || has_id(module, frame->id))) {
        release(found);
        return from_file(module);
    }
    usp_module_release(module);
    return found;
}

pasted_module module_of_frame(const usp_pasted_frame *frame, usp_module *binary) {
    if (binary && (!*frame->module ||
                   (*frame->id ? has_id(binary, frame->id) : is_called(binary, frame->module))))
        return from_file(binary);
    if (!*frame->module)
        return (pasted_module){0};
    char key[sizeof frame->id + sizeof frame->module];
    size_t length = (size_t)snprintf(key, sizeof key, "%s %s", frame->id, frame->module), hash = 0;
    for (size_t i = 0; i < length; i++)
        hash = hash * 31 + (unsigned char)key[i];
    known_module **bucket = &buckets[hash % BUCKETS], *known = *bucket;
    while (known && strcmp(known->key, key) != 0)
        known = known->next_in_bucket;
    if (!known && (known = malloc(sizeof *known + length + 1))) {
        *known = (known_module){*bucket, all, seek(frame), *frame->id != 0};
        memcpy(known->key, key, length + 1);
        *bucket = all = known;
    }
    return known ? known->found : (pasted_module){0};
}

void finish_pasted_modules(void) {
    for (known_module *next; all; all = next) {
        next = all->next;
        if (all->found.module && (all->has_id || all->found.is_by_id))
            report_named_module(all->found.module);
        else if (all->found.module)
            report_unchecked_module(all->found.module);
        release(all->found);
        free(all);
    }
}
