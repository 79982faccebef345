/* The binaries that a trace mentions, as modules. */
#ifndef USP_TARGETS_ETL_IMAGES_H
#define USP_TARGETS_ETL_IMAGES_H

#include "base/intern.h"
#include "space/module.h"
#include "targets/etl/timeline.h"

typedef struct usp_volume {
    const char *device, *drive;
} usp_volume;

/* Zero is empty. */
typedef struct usp_etl_images {
    usp_timeline timeline; /* By process. Its values are modules, once it is sealed. */
    usp_interner files;    /* What the kernel says of each, with the ids that it last had. */
    usp_interner ids;      /* What merging added, by address and time. */
    usp_interner builds;   /* A file and its ids, with their module. */
    USP_VECTOR(usp_volume) volumes;
    usp_arena arena;
} usp_etl_images;

/* Takes the records of images, ids and volumes. Both are false if there is no memory. */
bool usp_etl_images_note(usp_etl_images *images, const usp_etl_record *record);
bool usp_etl_images_seal(usp_etl_images *images, usp_provider provider);

void usp_etl_images_free(usp_etl_images *images);

#endif
