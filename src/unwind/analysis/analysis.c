/* Without a decoder nothing can be derived. */
#include "unwind/analysis/analysis.h"

bool usp_can_analyse(void) {
    return false;
}

usp_verdict usp_find_derived_rule(const usp_image_file *file, usp_query query, usp_answer *answer) {
    (void)file, (void)query, (void)answer;
    return USP_VERDICT_UNDECIDED;
}

usp_verdict usp_derive_rule(usp_image_file *file, usp_query query, usp_answer *answer) {
    return usp_find_derived_rule(file, query, answer);
}

usp_status usp_derive_uncovered(usp_image_file *file, usp_error *error) {
    (void)file, (void)error;
    return USP_OK;
}

bool usp_derived_function(usp_image_file *file, uint64_t address, usp_range *function) {
    (void)file, (void)address, (void)function;
    return false;
}

usp_reach usp_call_reaches(usp_image_file *file, uint64_t target, usp_query query) {
    (void)file, (void)target, (void)query;
    return USP_REACH_MAYBE;
}
