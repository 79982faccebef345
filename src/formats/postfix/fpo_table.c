/* An array of FPO_DATA as a table. */
#include "formats/postfix/postfix.h"

/* The index of the last record that starts at or before `address`, or else 0. */
static size_t nearest(const usp_span *records, uint64_t base, uint64_t address) {
    size_t low = 0;
    for (size_t count = records->size / USP_FPO_RECORD_SIZE; count > 1; count -= count / 2) {
        size_t middle = low + count / 2;
        if (base + usp_load32(records->data + middle * USP_FPO_RECORD_SIZE) <= address)
            low = middle;
    }
    return low;
}

static usp_lookup find_rule(const void *data, const usp_image *image, usp_query query,
                            usp_answer *answer) {
    const usp_span *records = data;
    uint64_t address = usp_query_address(query);
    size_t index = nearest(records, image->base, address);
    usp_frame_data frame;
    if (!usp_frame_data_from_fpo(records->data + index * USP_FPO_RECORD_SIZE, image->base,
                                 &frame) ||
        !usp_range_holds(frame.code, address))
        return USP_LOOKUP_NONE;
    return usp_frame_data_rule(&frame, NULL, query, answer);
}

static bool next_function(const void *data, const usp_image *image, uint64_t address,
                          usp_range *function) {
    const usp_span *records = data;
    for (size_t i = nearest(records, image->base, address); i < records->size / USP_FPO_RECORD_SIZE;
         i++) {
        usp_frame_data frame;
        if (usp_frame_data_from_fpo(records->data + i * USP_FPO_RECORD_SIZE, image->base, &frame) &&
            frame.code.end > usp_max(address, frame.code.start)) {
            *function = frame.code;
            return true;
        }
    }
    return false;
}

bool usp_fpo_add_table(usp_image *image, usp_arena *arena, usp_span records) {
    static const usp_front_end front_end = {"FPO", find_rule, next_function};
    if (records.size < USP_FPO_RECORD_SIZE)
        return true;
    usp_span *copy = usp_arena_alloc(arena, 1, sizeof *copy);
    if (!copy)
        return false;
    *copy = records;
    usp_image_add_table(image, &front_end, copy);
    return true;
}
