#include "held_lines.h"

#include "listed_modules.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_HELD = 64 << 20 };

void release_lines(held_lines *self) {
    for (size_t at = 0, next; at < self->size; at = next) {
        next = at + strlen(self->text + at) + 1;
        self->visit(self->context, self->text + at, next < self->size ? self->text + next : "");
    }
    if (self->size)
        forget_module_list();
    free(self->text);
    *self = (held_lines){.visit = self->visit, .context = self->context};
}

static bool hold(held_lines *self, const char *line) {
    size_t size = strlen(line) + 1;
    if (size > self->capacity - self->size) {
        size_t capacity = 2 * (self->size + size);
        char *text = self->size < MOST_HELD ? realloc(self->text, capacity) : NULL;
        if (!text)
            return false;
        self->text = text;
        self->capacity = capacity;
    }
    memcpy(self->text + self->size, line, size);
    self->size += size;
    return true;
}

void offer_line(held_lines *self, const char *line) {
    bool begins_report = strstr(line, "Exception Type:  ") || strstr(line, "Call graph:");
    if (begins_report || strstr(line, "Crash in thread "))
        release_lines(self);
    bool is_entry = read_module_list(line), is_held = begins_report || self->size;
    bool ends_report = self->has_images && !is_entry;
    if (is_held && !ends_report && hold(self, line)) {
        self->has_images = is_entry;
        return;
    }
    release_lines(self);
    self->visit(self->context, line, "");
}
