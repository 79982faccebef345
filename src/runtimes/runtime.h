/* Language runtimes: what each can add to a native stack. A runtime is recognised by one of the
 * process's binaries. All reads of the target are bounded, and believe nothing. */
#ifndef USP_RUNTIMES_RUNTIME_H
#define USP_RUNTIMES_RUNTIME_H

#include "base/alloc.h"
#include "space/space.h"

#include <unspool/interpreted.h>

typedef struct usp_runtime usp_runtime;
struct usp_runtimes;

/* What may tell a thread among those that a runtime lists. */
typedef struct usp_runtime_thread {
    uint64_t id;
    uint64_t thread_pointer; /* 0 if it is not known. */
    usp_range stack;         /* From the sp up, as far as it is known. */
} usp_runtime_thread;

typedef struct usp_script_frame {
    const char *function, *qualified_name, *file;
    uint32_t line;
    uint64_t anchor; /* An address in the native frame that runs it, or 0. */
    size_t native;   /* That frame's index, once it is placed. */
} usp_script_frame;

/* Zero is empty. */
typedef struct usp_script_stack {
    USP_VECTOR(usp_script_frame) frames; /* Innermost first. */
    bool holds_lock;
    const char *problem; /* A static phrase. There are no frames then. */
    usp_arena arena;
} usp_script_stack;

typedef struct usp_native_stack {
    USP_VECTOR(usp_frame) frames;
    bool is_whole;
} usp_native_stack;

typedef struct usp_goroutine {
    uint64_t id;
    const char *state; /* Static. */
    usp_registers registers;
    uint64_t stack_end;
} usp_goroutine;

typedef bool (*usp_goroutine_fn)(void *context, const usp_goroutine *goroutine);

/* Only `recognise` is required. */
typedef struct usp_runtime_ops {
    const char *const *module_names; /* How its binaries' names begin. Ends with NULL. */
    const char *advice;              /* How to have it name the code that it generates. */
    bool switches_stacks;            /* So a walk needs memory besides the thread's stack. */
    /* Sets `state`, `name` and perhaps `problem`. `is_named` if the binary has one of the names. */
    bool (*recognise)(usp_runtime *runtime, bool is_named);
    /* The thread must be still. False if out of memory. */
    bool (*read_frames)(usp_runtime *runtime, const usp_memory *memory,
                        const usp_runtime_thread *thread, usp_script_stack *stack);
    /* For frames without anchors, and for stacks whose frames were not read. */
    bool (*runs_frames)(const usp_runtime *runtime, usp_query query);
    /* The rule for generated code, where it is not simply what the code says. */
    bool (*find_rule)(usp_runtime *runtime, struct usp_runtimes *all, usp_query query,
                      usp_rule *rule);
    /* False if they cannot be found, or `visit` says so. */
    bool (*each_goroutine)(usp_runtime *runtime, const usp_memory *memory, usp_goroutine_fn visit,
                           void *context);
} usp_runtime_ops;

struct usp_runtime {
    const usp_runtime_ops *ops;
    usp_image_file *file; /* Retained. */
    const char *module_name;
    uint64_t bias; /* What the image's addresses need added. */
    char name[32];
    const char *problem; /* Why its frames cannot be read, as a phrase with its name; or NULL. */
    bool owns_binary;    /* All the binary's code is the runtime's, and none an application's. */
    void *state;
    usp_arena arena;
};

enum { USP_MOST_RUNTIMES = 6 };

/* Those of one process. */
typedef struct usp_runtimes {
    usp_space *space;
    usp_memory memory; /* For what outlasts a sample, such as generated code's descriptors. */
    usp_runtime items[USP_MOST_RUNTIMES];
    size_t count;
    usp_mutex lock; /* Guards the analysis of generated code, which any walk may ask for. */
    struct usp_tracer *tracer;
} usp_runtimes;

/* Whether a binary of this name is likely to have frames of its own. */
bool usp_is_interpreter_name(const char *name);

/* NULL if out of memory. */
usp_runtimes *usp_runtimes_create(usp_space *space, usp_memory memory);
void usp_runtimes_destroy(usp_runtimes *all);

/* Notes the runtime in this binary, if it has one. */
void usp_runtimes_consider(usp_runtimes *all, const usp_module_info *module, usp_image_file *file);

/* Considers the program, which may be NULL, and the modules that are named like a runtime's. */
void usp_runtimes_find(usp_runtimes *all, usp_module *program);

/* Has the space's walks ask about generated code, for as long as both live. */
void usp_runtimes_serve_walks(usp_runtimes *all);

/* The first that has frames of its own, or stacks of its own. `all` may be NULL. */
usp_runtime *usp_runtimes_interpreter(usp_runtimes *all);
usp_runtime *usp_runtimes_switcher(usp_runtimes *all);

/* For runtimes: the image's own address of what it exports under this name, or 0. */
uint64_t usp_runtime_export(const usp_runtime *runtime, const char *name, uint64_t *size);

/* For runtimes: a number of up to 8 bytes, or 0 if it cannot be read. */
static inline uint64_t usp_peek(const usp_memory *memory, uint64_t address, size_t size) {
    uint64_t value = 0;
    return usp_memory_read(memory, address, &value, size) == size ? value : 0;
}

extern const usp_runtime_ops usp_python_ops, usp_go_ops, usp_hotspot_ops, usp_luajit_ops,
    usp_v8_ops, usp_dotnet_ops;

#endif
