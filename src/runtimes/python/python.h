/* CPython's structs, as far as stacks need them. */
#ifndef USP_RUNTIMES_PYTHON_PYTHON_H
#define USP_RUNTIMES_PYTHON_PYTHON_H

#include "runtimes/runtime.h"

/* Offsets in bytes. Those of fields that a version lacks are 0. */
typedef struct usp_python_layout {
    uint32_t first_interpreter;
    uint32_t next_interpreter, first_thread;
    uint32_t gil, gil_holder, gil_locked; /* In the runtime, unless `gil` points to them. */
    uint32_t next_thread, thread_handle, thread_id;
    uint32_t current_frame; /* In a thread's state. For 3.11 and 3.12 it is in the C frame. */
    uint32_t c_frame, c_frame_current, c_frame_previous;
    uint32_t previous_frame, code, instruction, owner, bytecode_index;
    uint32_t file, name, qualified_name, line_table, first_line, bytecode, thread_bytecodes;
    uint32_t bytes_size, bytes_data;
    uint32_t text_length, text_state, ascii_data;
} usp_python_layout;

typedef struct usp_python {
    unsigned minor;
    unsigned word;
    bool is_free_threaded;
    usp_python_layout at;
    uint64_t runtime; /* The address of _PyRuntime in the target. */
    usp_range eval;   /* _PyEval_EvalFrameDefault, in the image. */
    usp_range cold;   /* Its other part, if it has one. */
    int cold_votes;
    bool has_sought_trampoline, has_bare_trampoline;
    struct {
        uint64_t id, state;
    } seen[64]; /* Where threads' states were last found. */
} usp_python;

/* False if the version is not known. `table` is the start of _PyRuntime. */
bool usp_python_find_layout(usp_python *python, usp_span table);

/* The line of the instruction `offset` bytes into the bytecode, or 0 if it has none. */
uint32_t usp_python_line(unsigned minor, usp_span table, int32_t first_line, int64_t offset);

/* As usp_runtime_ops has it. */
bool usp_python_read_frames(usp_runtime *runtime, const usp_memory *memory,
                            const usp_runtime_thread *thread, usp_script_stack *stack);

/* What a code object says of itself. */
typedef struct usp_python_code {
    const char *name, *qualified_name, *file;
    usp_span line_table;
    int32_t first_line;
} usp_python_code;

/* Takes what it copies off `*budget`. False if there is no code object, or no memory. */
bool usp_python_read_code(const usp_python *python, const usp_memory *memory, uint64_t address,
                          usp_arena *arena, size_t *budget, usp_python_code *code);

#endif
