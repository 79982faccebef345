/* Exchanging structs that begin with their size, with callers of any age.
 *
 * A struct whose `size` is 0 is taken to be as long as in the first release, which is the most that
 * is sure to be there. So each macro takes the struct's type and its last field in that release. */
#ifndef USP_BASE_SIZED_H
#define USP_BASE_SIZED_H

#include "base/bytes.h"
#include "base/error.h"

#define USP_SIZE_UP_TO(type, field) (offsetof(type, field) + sizeof(((type *)0)->field))

/* Copies the caller's struct, which may be NULL, all zeros, or shorter than ours; the rest becomes
 * zero. Fails if a field that is set would be dropped. Async-signal-safe if `error` is NULL. */
#define USP_SIZED_READ(type, last, ours, theirs, error) \
    usp_sized_read(ours, (usp_sized_type){#type, sizeof(type), USP_SIZE_UP_TO(type, last)}, \
                   theirs, error)

/* Fills the caller's struct as far as both know it. */
#define USP_SIZED_WRITE(type, last, theirs, ours) \
    usp_sized_write(theirs, (usp_sized_type){#type, sizeof(type), USP_SIZE_UP_TO(type, last)}, ours)

typedef struct usp_sized_type {
    const char *name;
    uint32_t size;
    uint32_t first_size;
} usp_sized_type;

usp_status usp_sized_read_other(void *ours, usp_sized_type type, const void *theirs,
                                usp_error *error);

static inline usp_status usp_sized_read(void *ours, usp_sized_type type, const void *theirs,
                                        usp_error *error) {
    if (!theirs || usp_load32(theirs) != type.size)
        return usp_sized_read_other(ours, type, theirs, error);
    memcpy(ours, theirs, type.size);
    return USP_OK;
}

void usp_sized_write(void *theirs, usp_sized_type type, const void *ours);

/* Fails if `flags` has a bit outside `known`. `owner` names the struct. */
usp_status usp_check_flags(const char *owner, uint32_t flags, uint32_t known, usp_error *error);

#endif
