/* Finding files without regard to case, on a file system that regards it. */
#ifndef USP_SYMBOLS_FINDER_LISTING_H
#define USP_SYMBOLS_FINDER_LISTING_H

#include "base/arena.h"
#include "base/dict.h"
#include "base/os.h"

/* Each folder is read once, and again only when it has changed. Zero is empty. Thread-safe. */
typedef struct usp_listings {
    usp_mutex lock;
    usp_dict by_path;
} usp_listings;

/* The path in `arena` of what `key` names under `folder`, or NULL if there is no such file. The
 * exact spelling of each component is preferred. */
const char *usp_listings_find(usp_listings *listings, const char *folder, const char *key,
                              usp_arena *arena);

void usp_listings_free(usp_listings *listings);

#endif
