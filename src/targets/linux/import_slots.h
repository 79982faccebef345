/* The words through which loaded objects call the functions of other objects. */
#ifndef USP_TARGETS_LINUX_IMPORT_SLOTS_H
#define USP_TARGETS_LINUX_IMPORT_SLOTS_H

#include "base/compiler.h"

typedef void (*usp_any_function)(void);

typedef struct usp_import_slot {
    usp_any_function *address;
    bool is_read_only;
} usp_import_slot;

typedef void (*usp_import_slot_fn)(void *context, const char *name, usp_import_slot slot);

/* Calls `visit` for each slot of each object, with the loader's list locked. */
void usp_each_import_slot(usp_import_slot_fn visit, void *context);

/* Leaves the slot as it is if its page cannot be made writable. Async-signal-safe. */
void usp_redirect_import(usp_import_slot slot, usp_any_function function);

#endif
