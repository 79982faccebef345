/* What the profilers among the examples end with: stacks and their amounts, as folded stacks. */
#ifndef EXAMPLES_PRINT_COUNTS_H
#define EXAMPLES_PRINT_COUNTS_H

#include <stdatomic.h>
#include <stdio.h>
#include <unspool/unspool.h>

enum { MAX_STACKS = 1 << 16, MAX_DEPTH = 256 };

static usp_status write_to(void *stream, const void *bytes, size_t size) {
    return fwrite(bytes, 1, size, stream) == size ? USP_OK : USP_ERROR_IO;
}

/* `amounts` is indexed by stack id; what the table dropped is at 0, and shows as [unknown]. */
static int print_counts(FILE *stream, const usp_stack_table *stacks, _Atomic uint64_t *amounts,
                        uint32_t first_flags) {
    usp_error error;
    usp_profile *profile = NULL;
    usp_profile_options options = {.size = sizeof options};
    usp_status status = usp_self_refresh(&error); /* Libraries may have been loaded since. */
    if (status == USP_OK)
        status = usp_symbolizer_create(NULL, &options.symbolizer, &error);
    if (status == USP_OK)
        status = usp_profile_create(&options, &profile, &error);
    for (uint32_t id = 0; status == USP_OK && id <= MAX_STACKS; id++) {
        usp_sample_frame frames[MAX_DEPTH];
        usp_sample sample = {.size = sizeof sample, .count = amounts[id], .frames = frames};
        if (!sample.count)
            continue;
        const uint64_t *pcs = usp_stack_table_get(stacks, id, &sample.frame_count);
        usp_locate_frames(usp_self_space(), pcs, sample.frame_count, first_flags, frames);
        status = usp_profile_add(profile, &sample, &error);
    }
    usp_write_options folded = {.size = sizeof folded, .write = write_to, .context = stream};
    if (status == USP_OK)
        status = usp_profile_write(profile, &folded, &error);
    if (status != USP_OK)
        (void)fprintf(stderr, "%s\n", error.message);
    usp_profile_destroy(profile);
    usp_symbolizer_destroy(options.symbolizer);
    return status != USP_OK;
}

#endif
