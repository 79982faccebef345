/* What cannot be told from an instruction's own bytes: whether they are ARM, Thumb or data, whether
 * an `it` governs them, and where a switch leads. A pass over all the code finds out. */
#ifndef USP_ARCH_ARM_SURVEY_H
#define USP_ARCH_ARM_SURVEY_H

#include "arch/arm/decode.h"
#include "base/alloc.h"
#include "base/dict.h"

/* The marks on a halfword. */
enum {
    USP_ARM_STARTS_A32 = 1,
    USP_ARM_STARTS_THUMB = 2,
    USP_ARM_DATA = 4,
    USP_ARM_CONDITIONAL = 8,
    USP_ARM_LEAVES = 16,  /* Its condition has already taken the frame down. */
    USP_ARM_SWITCH = 32,  /* See `cases`. */
    USP_ARM_REACHED = 64, /* Times one of the first two: some transfer comes here in that mode. */
    USP_ARM_NAMED = 256,  /* The same, for a symbol. */
    USP_ARM_PASSED_DATA = 1024 /* Between the passes: a literal that lies before its load. */
};

/* A switch is lifted as a jump to its table, and each entry of that as a branch to its case. */
enum { USP_ARM_CASE_LENGTH = 7, USP_ARM_CASE_GOES_ON = 8, USP_ARM_CASE_DISTANCE_SHIFT = 4 };

typedef struct usp_arm_region {
    uint64_t start; /* Even. */
    usp_span code;
    uint16_t *marks;
} usp_arm_region;

typedef struct usp_arm_survey {
    USP_VECTOR(uint32_t) functions;     /* With their Thumb bits. */
    USP_VECTOR(usp_arm_region) regions; /* In order. */
    usp_dict cases;                     /* By address. */
} usp_arm_survey;

/* Adds a region, and reports its calls and long jumps. Leaves it out if there is no memory. */
void usp_arm_survey_code(usp_arm_survey *survey, usp_span code, uint32_t address,
                         usp_transfer_fn visit, void *context);

static inline usp_span usp_arm_code_at(const usp_arm_region *region, uint32_t address) {
    return usp_span_from(region->code, address - region->start);
}

static inline unsigned usp_arm_marks_at(const usp_arm_region *region, uint32_t address) {
    return address - region->start < region->code.size
               ? region->marks[(address - region->start) / 2]
               : 0;
}

/* Whether the instruction moves the sp, if its condition holds. */
bool usp_arm_moves_sp(const usp_instruction *lifted);

#endif
