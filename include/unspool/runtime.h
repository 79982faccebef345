/* Code that a JIT or managed runtime generates. */
#ifndef UNSPOOL_RUNTIME_H
#define UNSPOOL_RUNTIME_H

#include <unspool/space.h>

typedef uint32_t usp_runtime_result;
enum {
    USP_RUNTIME_STEPPED = 0,  /* `registers` are now the caller's. */
    USP_RUNTIME_DECLINED = 1, /* The engine should try its own strategies. */
    USP_RUNTIME_OUTERMOST = 2 /* This frame has no caller. */
};

/* Steps one frame of generated code. It gets every register that the walk knows, and may move to
 * another stack. It runs on the walking thread, in a signal handler if the walk does. */
typedef usp_runtime_result (*usp_runtime_step_fn)(void *context, usp_registers *registers);

typedef uint32_t usp_runtime_kind;
enum {
    USP_RUNTIME_FRAME_POINTER = 0,  /* The code keeps a frame-pointer chain. */
    USP_RUNTIME_EH_FRAME = 1,       /* `table` is the address of .eh_frame data. */
    USP_RUNTIME_FUNCTION_TABLE = 2, /* `table` is that of an array of RUNTIME_FUNCTION. */
    USP_RUNTIME_CALLBACK = 3        /* `step` unwinds it. */
};

typedef struct usp_runtime_code {
    uint32_t size;
    usp_runtime_kind kind;
    uint64_t address;
    uint64_t length;
    const char *name; /* Optional. */
    uint64_t table;   /* In target memory. It is copied during the call. */
    uint64_t table_size;
    uint64_t table_base; /* What a function table's addresses, or text-relative ones, add to. */
    usp_runtime_step_fn step;
    void *context; /* Must stay valid until usp_space_remove has removed the range. */
} usp_runtime_code;

/* Adds a range of code, which appears as a module of USP_FORMAT_RUNTIME and must overlap no
 * other. Other threads may be walking. */
USP_API usp_status usp_space_add_runtime_code(usp_space *space, const usp_runtime_code *code,
                                              usp_error *error);

#endif
