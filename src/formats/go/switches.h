/* Rules for the functions in which the Go runtime moves between its stacks. */
#ifndef USP_FORMATS_GO_SWITCHES_H
#define USP_FORMATS_GO_SWITCHES_H

#include "formats/go/pclntab.h"

typedef struct usp_go_frame {
    const usp_go_table *table;
    usp_go_function function;
    const char *name;
    usp_query query;
    int32_t size;
} usp_go_frame;

static inline bool usp_go_is(const usp_go_frame *frame, const char *name) {
    return strcmp(frame->name, name) == 0;
}

/* Fills in `switch_code`. */
void usp_go_prepare_x86_64(usp_go_table *table);

/* Mends the ordinary `rule` of a function that has USP_GO_WRITES_SP. */
void usp_go_switch_x86_64(const usp_go_frame *frame, usp_rule *rule);

/* Whether the frame pointer is that of the frame itself, and no longer its caller's. */
bool usp_go_is_linked_x86_64(const usp_go_frame *frame);

/* As usp_image's is_planted. */
bool usp_go_is_planted(const usp_image *image, uint64_t address);

/* Whether the frame has linked its record into the frame-pointer chain. */
bool usp_go_keeps_record(const usp_go_table *table, usp_query query);

/* Whether the frame's caller is on another stack. */
bool usp_go_switches_stacks(const usp_go_table *table, usp_query query);

#endif
