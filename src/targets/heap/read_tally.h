/* From a process's tally to samples. The process can write anything there, at any time. */
#ifndef USP_TARGETS_HEAP_READ_TALLY_H
#define USP_TARGETS_HEAP_READ_TALLY_H

#include "targets/perf/machine.h"

/* Zero but for `pid` to begin with. Free `modules.items`. */
typedef struct usp_tally_reader {
    uint32_t pid;
    uint64_t scanned;                 /* How far modules have been sought. */
    USP_VECTOR(usp_module *) modules; /* The machine's. */
} usp_tally_reader;

/* Opens the binaries that are new in `tally`, while their files are still there. */
usp_status usp_tally_find_modules(usp_tally_reader *reader, usp_machine *machine, usp_span tally,
                                  usp_error *error);

/* Delivers a sample for each site. */
usp_status usp_tally_deliver(usp_tally_reader *reader, usp_machine *machine, usp_span tally,
                             usp_error *error);

#endif
