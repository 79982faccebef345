/* Which module an address is in, and what the code there looks like.
 * Everything here blocks only if the walk may. */
#ifndef USP_UNWIND_PLACE_H
#define USP_UNWIND_PLACE_H

#include "unwind/walker.h"

typedef struct usp_place {
    usp_space *space;
    usp_pin pin;
    usp_module *module;     /* NULL if the space has none here. */
    const usp_image *image; /* The binary, if it is at hand. */
    uint64_t base;          /* Where its header is mapped. */
    bool is_unloadable;     /* The loader has a module here, whether or not the space knows. */
    /* For such a module: what the loader says, and the image as read in place just now. */
    usp_loaded listing;
    usp_loaded_image loaded;
} usp_place;

/* False if neither the space nor the loader has a module at `address`. In either case the caller
 * releases `pin`. */
bool usp_place_find(usp_place *place, usp_space *space, uint64_t address, bool may_block);

/* Copies code from the image, or else from memory. Works after a failed usp_place_find too. */
size_t usp_place_read_code(const usp_place *place, uint64_t address, uint8_t *code, size_t size);

/* Whether the code at `pc` is a trampoline, and its rule if so. */
bool usp_place_trampoline(const usp_place *place, usp_query query, usp_rule *rule);

/* What is known about an address that might be a frame's pc. */
typedef struct usp_site {
    usp_protection protection;
    bool in_module;
    bool in_runtime_code;
    /* The rest is filled in for USP_INSPECT_CALL only. */
    bool has_code;
    bool is_trampoline;
    usp_call_kind call;
    uint64_t call_target;
} usp_site;

enum {
    USP_INSPECT_CALL = 1,
    /* Spend no system call on an address outside every module: this process has many such words
     * on its stack, and no way to tell which of them are code. */
    USP_INSPECT_CHEAPLY = 2
};

usp_site usp_inspect(const usp_walker *walker, usp_query query, unsigned how);

/* The checks that a guessed return address must pass. */
bool usp_site_is_return(const usp_site *site);

#endif
