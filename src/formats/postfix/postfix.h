/* Rules written as postfix programs: Microsoft's frame data for x86, wherever it is stored, and
 * Breakpad's STACK CFI. Simple programs become plain locations and the rest DWARF bytecode, so the
 * stepper never sees them. All but usp_bytecode_pool_create is async-signal-safe. */
#ifndef USP_FORMATS_POSTFIX_POSTFIX_H
#define USP_FORMATS_POSTFIX_POSTFIX_H

#include "formats/image.h"

/* Holds the bytecode of one table's rules, each distinct expression once, for as long as the
 * arena. Threads share it without a lock. */
typedef struct usp_bytecode_pool usp_bytecode_pool;

/* NULL if out of memory. */
usp_bytecode_pool *usp_bytecode_pool_create(usp_arena *arena);

/* A PDB's FrameData, an FPO_DATA or a STACK WIN record. Sizes are in bytes. */
typedef struct usp_frame_data {
    usp_range code;
    uint32_t parameter_size;
    uint32_t saved_register_size;
    uint32_t local_size;
    usp_span program; /* Empty for the FPO kind, which has the next two instead. */
    bool saves_ebp;   /* It uses ebp as a general register. */
    bool has_frame;   /* It keeps the frame-pointer chain. */
} usp_frame_data;

/* Fills all of `answer` for an address in `data->code`. Where records nest, pass the innermost:
 * the last to start at or before the address among those that hold it, and cut `row_end`
 * where the next one starts. */
usp_lookup usp_frame_data_rule(const usp_frame_data *data, usp_bytecode_pool *pool, usp_query query,
                               usp_answer *answer);

enum { USP_FPO_RECORD_SIZE = 16 };

/* Decodes an FPO_DATA, whose addresses are relative to `base`. False for a kernel's trap or task
 * frame, which no rule describes. */
bool usp_frame_data_from_fpo(const uint8_t record[USP_FPO_RECORD_SIZE], uint64_t base,
                             usp_frame_data *data);

/* Adds an array of FPO_DATA, in order and relative to the image's base, as a table. False if out
 * of memory. */
bool usp_fpo_add_table(usp_image *image, usp_arena *arena, usp_span records);

/* The rules of STACK CFI records in force at one address: the text of each expression. */
typedef struct usp_postfix_row {
    usp_span cfa;
    usp_span return_address;
    usp_span registers[USP_REGISTER_COUNT];
} usp_postfix_row;

/* Applies text such as ".cfa: $rsp 16 + $rbx: .cfa -16 + ^" to a row that starts as zero. */
void usp_postfix_row_update(usp_postfix_row *row, const usp_arch *arch, usp_span text);

/* Returns NULL, or a static phrase that says why the row makes no rule. */
const char *usp_postfix_row_rule(const usp_postfix_row *row, const usp_arch *arch,
                                 usp_bytecode_pool *pool, usp_rule *rule);

#endif
