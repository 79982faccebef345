/* Apple's reports list their images last, so their lines are held back until that list is read. */
#ifndef CLI_HELD_LINES_H
#define CLI_HELD_LINES_H

#include "command.h"

/* Zero is empty. */
typedef struct held_lines {
    /* `next` is the line after, or empty if that is not at hand. */
    void (*visit)(void *context, const char *line, const char *next);
    void *context;
    char *text; /* Lines, each with its terminator. */
    size_t size, capacity;
    bool has_images;
} held_lines;

/* Visits the line now or later, in order. Each goes to read_module_list at once. */
void offer_line(held_lines *self, const char *line);

void release_lines(held_lines *self);

#endif
