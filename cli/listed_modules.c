#include "listed_modules.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HEX "0123456789abcdefABCDEF"

enum { MOST_LISTED = 4096, SHORTEST_ID = 8, UUID_DIGITS = 32 };

typedef struct listed {
    struct listed *next;
    uint64_t base; /* Apple's frames are matched by it, as their names can be cut. Otherwise 0. */
    char id[sizeof((usp_pasted_frame *)0)->id];
    char path[];
} listed;

static struct {
    listed *first;
    size_t count;
    bool is_own;         /* It is from a crash report of ours. */
    bool is_open;        /* More of that list may follow. */
    size_t margin_words; /* What a log has put before each of its lines. */
} list;

const char *name_in_path(const char *path) {
    const char *name = path;
    for (; *path; path++)
        name = *path == '/' || *path == '\\' ? path + 1 : name;
    return name;
}

void forget_module_list(void) {
    for (listed *next; list.first; list.first = next) {
        next = list.first->next;
        free(list.first);
    }
    list.count = 0;
    list.is_own = list.is_open = false;
}

static const char *after_blanks(const char *at) {
    return at + strspn(at, " \t");
}

static const char *next_word(const char *at) {
    return after_blanks(at + strcspn(at, " \t"));
}

static bool add(uint64_t base, const char *id, size_t id_length, const char *path, size_t length) {
    while (length && path[length - 1] == ' ')
        length--;
    listed *entry = list.count < MOST_LISTED ? calloc(1, sizeof *entry + length + 1) : NULL;
    if (entry) {
        entry->next = list.first;
        entry->base = base;
        memcpy(entry->id, id, id_length < sizeof entry->id ? id_length : 0);
        memcpy(entry->path, path, length);
        list.first = entry;
        list.count++;
    }
    return true;
}

/* 3c854a5bf42d01ccbef0c81478edef8c764feb90 /srv/app, or "(no id) /srv/app" */
static bool read_own(const char *line) {
    static const char none[] = "(no id) ";
    const char *id = after_blanks(line);
    for (size_t i = 0; i < list.margin_words; i++)
        id = next_word(id);
    size_t length = strspn(id, HEX);
    bool has_id = length >= SHORTEST_ID && id[length] == ' ';
    if (!has_id && strncmp(id, none, strlen(none)) != 0)
        return false;
    const char *path = has_id ? id + length + 1 : id + strlen(none);
    return add(0, id, length, path, strlen(path));
}

/* Module app with build-id 3c854a5bf42d01ccbef0c81478edef8c764feb90 */
static bool read_systemd(const char *line) {
    static const char before[] = "Module ", between[] = " with build-id ";
    const char *name = strstr(line, before),
               *end = name ? strstr(name + strlen(before), between) : NULL;
    if (!end)
        return false;
    const char *id = end + strlen(between);
    name += strlen(before);
    return add(0, id, strspn(id, HEX), name, (size_t)(end - name));
}

/* 0x10e30e000 - 0x10e311fff App (*) <01d2a9d5-1f8a-35c8-9228-7c7cca13c5fc> /Applications/App */
static bool read_apple(const char *line) {
    const char *start = strstr(line, "0x"), *open = start ? strchr(start, '<') : NULL;
    size_t length = open ? strspn(open + 1, HEX "-") : 0;
    if (length < UUID_DIGITS || open[length + 1] != '>' || *next_word(start) != '-')
        return false;
    /* A dash marks it as a UUID, and iOS writes none. */
    char id[UUID_DIGITS + 8];
    (void)snprintf(id, sizeof id, "-%.*s", (int)length, open + 1);
    const char *path = after_blanks(open + length + 2);
    uint64_t base = strtoull(start, NULL, 16);
    return !base || add(base, id, strlen(id), path, strlen(path));
}

bool read_module_list(const char *line) {
    if (list.is_open && read_own(line))
        return true;
    list.is_open = false;
    const char *heading = strstr(line, "Modules:");
    bool is_heading = heading && !*next_word(heading);
    if (is_heading || strstr(line, "Crash in thread ") || strstr(line, " dumped core."))
        forget_module_list();
    if (!is_heading)
        return read_systemd(line) || read_apple(line);
    list.is_own = list.is_open = true;
    list.margin_words = 0;
    for (const char *at = after_blanks(line); at < heading; at = next_word(at))
        list.margin_words++;
    return false;
}

static bool is_module_of(const listed *entry, const usp_pasted_frame *frame) {
    uint32_t both = USP_PASTED_ADDRESS | USP_PASTED_OFFSET;
    if (entry->base)
        return (frame->flags & both) == both && frame->address - frame->offset == entry->base;
    return strcmp(name_in_path(entry->path), frame->module) == 0;
}

bool complete_from_list(usp_pasted_frame *frame) {
    /* Our reports give a bare address only for code that is in no module. */
    if (!*frame->module)
        return !list.is_own || (frame->flags & USP_PASTED_ALONE);
    const listed *found = NULL;
    for (const listed *entry = *frame->id ? NULL : list.first; entry; entry = entry->next) {
        if (!is_module_of(entry, frame))
            continue;
        if (found && (strcmp(found->id, entry->id) != 0 ||
                      (!*found->id && strcmp(found->path, entry->path) != 0)))
            return false;
        found = entry;
    }
    if (found)
        memcpy(frame->id, found->id, sizeof frame->id);
    if (found && *found->path)
        (void)snprintf(frame->module, sizeof frame->module, "%s", found->path);
    return true;
}
