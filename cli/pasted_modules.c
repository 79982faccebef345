#include "pasted_modules.h"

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
    return strlen(own) == strlen(id) && are_alike(own, id, strlen(id));
}

/* WinDbg leaves the extension out, and a PDB or a debug file has another. */
static bool is_called(const usp_module *module, const char *path) {
    const char *name = path, *own = describe(module).name;
    for (; *path; path++)
        name = *path == '/' || *path == '\\' ? path + 1 : name;
    size_t stem = strcspn(name, ".");
    return stem == strcspn(own, ".") && are_alike(name, own, stem);
}

static usp_symbols_info symbols_of(usp_module *module) {
    usp_symbols_info info = {.size = sizeof info};
    if (module)
        usp_symbolizer_describe(names_symbolizer(), module, &info);
    return info;
}

static pasted_module from_file(usp_module *module) {
    return (pasted_module){module, describe(module).base};
}

static pasted_module search(const usp_pasted_frame *frame) {
    static const char *const extensions[] = {"", ".exe", ".dll"};
    usp_module *module = NULL, *file;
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
    if (symbols.source && usp_module_open(symbols.path, 0, &file, NULL) == USP_OK) {
        found.link_base = describe(file).base;
        usp_module_release(file);
    }
    return found;
}

static pasted_module seek(const usp_pasted_frame *frame) {
    usp_module *module = frame->flags & USP_PASTED_ALONE ? declare_module(frame->module) : NULL;
    if (module)
        return (pasted_module){module, 0};
    pasted_module found = search(frame);
    /* The file at the path in the text comes last, as the text may be from another machine. */
    if (symbols_of(found.module).source < USP_SYMBOLS_TABLE &&
        usp_module_open(frame->module, 0, &module, NULL) == USP_OK &&
        (!*frame->id || has_id(module, frame->id))) {
        usp_module_release(found.module);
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
        *known = (known_module){*bucket, all, seek(frame)};
        memcpy(known->key, key, length + 1);
        *bucket = all = known;
    }
    return known ? known->found : (pasted_module){0};
}

void finish_pasted_modules(void) {
    for (known_module *next; all; all = next) {
        next = all->next;
        if (all->found.module)
            report_named_module(all->found.module);
        usp_module_release(all->found.module);
        free(all);
    }
}
