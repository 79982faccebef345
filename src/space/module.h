/* A module: an address range, an identity, and images that are loaded on first need. */
#ifndef USP_SPACE_MODULE_H
#define USP_SPACE_MODULE_H

#include "base/os.h"
#include "space/locate.h"

#include <unspool/runtime.h>

/* The module's binary is the USP_FILE_IMAGE part; the others only add tables. */
enum { USP_PART_COUNT = USP_FILE_BREAKPAD + 1 };

typedef struct usp_part {
    atomic_bool is_settled; /* Once set, the fields below never change. */
    usp_image_file *file;   /* NULL if it was sought in vain. */
    usp_status status;
    const char *problem;
} usp_part;

struct usp_module {
    usp_module_info info;
    usp_part parts[USP_PART_COUNT];
    usp_runtime_step_fn step; /* For runtime code that steps itself. */
    void *step_context;
    bool keeps_frame_pointers; /* Its runtime says so. */
    bool is_borrowed;  /* Walks through it read data that the embedder frees after its removal. */
    bool is_permanent; /* Nothing else will ever be at its addresses. */
    /* A loader can unmap it without telling the space, so it is believed only after the space's
     * host has confirmed it. */
    bool is_unloadable;
    /* A path that reaches the very file that is mapped, such as one under /proc; or NULL. */
    const char *mapped_path;
    /* Or else, optionally: opens that file, or failing that the image in memory. */
    usp_image_file *(*open_mapped)(const usp_module *module);
    uint64_t seen_ns;    /* For that: when the module was first seen, by the clock of file times. */
    bool keeps_no_files; /* It is never freed, so naming must not leave files with it. */

    usp_mutex loading; /* Guards the fields below, and parts that are not settled. */
    usp_provider provider;
    usp_memory memory; /* Both are cleared when the module leaves its space. */
    usp_arena arena;   /* Holds this struct too. */
    atomic_uint references;
};

/* Copies and checks what the embedder says of a module. */
usp_status usp_read_module_info(usp_module_info *info, const usp_module_info *given,
                                usp_error *error);

/* A module with one reference and a copy of `info`, or NULL. With `image`, which it retains, the
 * image part is settled and fills the gaps in `info`. */
usp_module *usp_module_create(const usp_module_info *info, usp_image_file *image,
                              bool avoids_malloc);

/* Seeks the part unless that has been done. NULL if there is none, or if memory ran short, which
 * leaves it unsettled. May block. */
usp_image_file *usp_module_load_part(usp_module *module, usp_file_kind kind);

/* The part if it is loaded. Async-signal-safe. */
static inline usp_image_file *usp_module_part(const usp_module *module, usp_file_kind kind) {
    const usp_part *part = &module->parts[kind];
    return atomic_load_explicit(&part->is_settled, memory_order_acquire) ? part->file : NULL;
}

/* These give a reference to an image that is of the module's build, or NULL. The module does not
 * keep it. */
usp_image_file *usp_module_open_mapped(const usp_module *module);
usp_image_file *usp_module_file_at(const usp_module *module, const char *path);
/* Leaves `error` alone, unless a limit is in the way. */
usp_image_file *usp_module_mapped_image(const usp_module *module, const usp_memory *memory,
                                        usp_error *error);
/* Takes over the reference to `file`, which may be NULL. */
usp_image_file *usp_module_accept(const usp_module *module, usp_image_file *file);

/* Whether two descriptions have the same size, build id and fingerprint. Async-signal-safe. */
bool usp_is_same_build(const usp_module_info *a, const usp_module_info *b);

/* Cuts the module off from its space's callbacks. What is not loaded by now never will be. */
void usp_module_detach(usp_module *module);

/* Why one of its files can no longer be read, or NULL. Async-signal-safe. */
const usp_error *usp_module_file_problem(const usp_module *module);

#endif
