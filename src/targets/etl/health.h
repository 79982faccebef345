/* Why a stack that Windows walked ends where it does. The trace does not say, so it is judged by
 * the module of its outermost frame. */
#ifndef USP_TARGETS_ETL_HEALTH_H
#define USP_TARGETS_ETL_HEALTH_H

#include "base/compiler.h"

#include <unspool/samples.h>

typedef struct usp_etl_evidence {
    bool is_heap;
    bool has_stacks, has_images; /* The trace, for events of this kind. */
    bool is_logged;              /* A stack was, for this one. */
    bool lacks_key;
    bool has_user_mode; /* False for the kernel's own threads, and for interrupts. */
    uint8_t word_size;  /* Of the kernel. */
} usp_etl_evidence;

/* Sets the sample's stop, remedy and culprit. */
void usp_etl_judge(const usp_etl_evidence *evidence, usp_sample *sample);

#endif
