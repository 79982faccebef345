#include "unwind/frame_chain.h"

#include "space/pc_info.h"
#include "unwind/return_address.h"

bool usp_chain_reaches_module(usp_walker *walker, uint64_t fp, unsigned most) {
    unsigned word = walker->arch->word_size;
    /* Each frame of a deep run of generated code would otherwise look through all the rest. */
    if (fp >= usp_walker_sp(walker) && fp < walker->chain_end)
        return true;
    for (unsigned count = 0; count < most; count++) {
        uint64_t record = usp_record_address(walker->arch, fp), next, pc;
        usp_return_site site;
        bool is_read = usp_walker_load(walker, record, word, &next) &&
                       usp_walker_load(walker, record + word, word, &pc);
        if (is_read ? usp_may_be_return(walker, pc, &site) && site.in_module
                    : count && usp_walker_is_past_copy(walker, record + word)) {
            walker->chain_end = count ? fp : walker->chain_end;
            return true;
        }
        if (!is_read || site.kind < USP_RETURN_UNKNOWN || next <= fp || next % word)
            return false;
        fp = next;
    }
    return most > 1;
}

bool usp_is_record_of_compiled_code(usp_walker *walker, uint64_t record) {
    unsigned word = walker->arch->word_size;
    uint64_t pc;
    usp_return_site site;
    if (!usp_walker_load(walker, record + word, word, &pc) ||
        !usp_may_be_return(walker, pc, &site) || !site.in_module || site.call != USP_CALL_DIRECT)
        return false;
    usp_pc_info info;
    usp_range function;
    bool is_compiled =
        usp_pc_info_find(&info, walker->space, site.target, false) && info.image &&
        usp_image_function_from(info.image, usp_in_image(&info, site.target), &function);
    usp_pc_info_release(&info);
    return is_compiled;
}
