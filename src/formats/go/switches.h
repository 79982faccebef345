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

/* What Go does on one CPU. On a CPU without one, a walk ends at a switch. */
typedef struct usp_go_cpu {
    usp_cpu cpu;
    uint8_t goroutine; /* The register that points to it. */
    /* Notes in the table what the code of a function with USP_GO_WRITES_SP tells of the runtime. */
    void (*learn)(usp_go_table *table, const char *name, usp_span code);
    /* Adds to the rule that the frame's size gives: the frame pointer, and C's registers. */
    void (*complete_rule)(const usp_go_frame *frame, usp_rule *rule);
    /* Then mends it for a function with USP_GO_WRITES_SP. */
    void (*cross)(const usp_go_frame *frame, usp_rule *rule);
    /* Optional. Whether the frame has linked its record into the frame-pointer chain. */
    bool (*keeps_record)(const usp_go_frame *frame);
} usp_go_cpu;

extern const usp_go_cpu usp_go_x86_64, usp_go_arm64;

/* Sets the table's `cpu` and `switch_code`. */
void usp_go_prepare_switches(usp_go_table *table);

/* As usp_image's is_planted. */
bool usp_go_is_planted(const usp_image *image, uint64_t address);

/* As in usp_go_cpu. */
bool usp_go_keeps_record(const usp_go_table *table, usp_query query);

/* The return address of a switch that keeps no record, or 0 if the code does not tell. `inner` is
 * in its callee, and its caller returns to `outer`. */
uint64_t usp_go_find_switch_site(const usp_go_table *table, uint64_t inner, uint64_t in_switch,
                                 uint64_t outer);

/* The rest is for the CPUs. */

/* The start of a goroutine's struct has not changed since Go 1.4. */
enum { USP_GO_STACK_HIGH = 8, USP_GO_THREAD = 48, USP_GO_SAVED_SP = 56, USP_GO_SAVED_PC = 64 };

/* Places in `switch_code`. All but the first read what the thread's goroutine has saved. */
typedef enum usp_go_expression {
    USP_GO_AFTER_C = 0,
    USP_GO_ITS_SP = 32,
    USP_GO_ITS_PC = 48,
    USP_GO_ABOVE_ITS_SP = 64,
    USP_GO_ITS_LINK = 80
} usp_go_expression;

static inline bool usp_go_is(const usp_go_frame *frame, const char *name) {
    return strcmp(frame->name, name) == 0;
}

/* The start of the function, as far as the pc. */
usp_span usp_go_code_before(const usp_go_frame *frame);

/* Has `place` give the saved field of the goroutine, plus `bias`. It needs `current_goroutine`. */
void usp_go_put_saved(usp_go_table *table, usp_go_expression place, uint8_t field, uint8_t bias);

/* asmcgocall keeps the goroutine and its depth at these offsets from the sp, since a callback may
 * move the stack. On a system stack it keeps no goroutine and the sp itself. */
void usp_go_put_after_c(usp_go_table *table, uint8_t goroutine, uint8_t depth, uint8_t bias);

/* Undefined if the runtime's code did not tell how. */
usp_location usp_go_location(const usp_go_frame *frame, usp_rule *rule, usp_go_expression place);

/* The caller is where the thread's goroutine has saved its state. */
void usp_go_return_to_saved(const usp_go_frame *frame, usp_rule *rule);

/* The same for mcall, whose callee sooner or later gives the goroutine up. */
void usp_go_return_from_mcall(const usp_go_frame *frame, usp_rule *rule);

#endif
