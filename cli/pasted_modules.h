/* The modules that pasted frames name. Each is sought once. */
#ifndef CLI_PASTED_MODULES_H
#define CLI_PASTED_MODULES_H

#include "command.h"

typedef struct pasted_module {
    usp_module *module; /* NULL if memory ran out. */
    uint64_t link_base; /* Where its file's own addresses begin. */
    usp_module *file;   /* That file, or NULL. */
    bool is_by_id;      /* The frame was [NAME/]ID+OFFSET. */
} pasted_module;

/* A path can have blanks, so this takes in the words before the module if that gives a file. */
void widen_module_path(const char *line, usp_pasted_frame *frame);

/* `binary` may be NULL. It stands for the frames that name it, or name no module. */
pasted_module module_of_frame(const usp_pasted_frame *frame, usp_module *binary);

/* Says which of them lack names, and releases them. */
void finish_pasted_modules(void);

#endif
