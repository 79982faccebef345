#include "unwind/return_address.h"

#include "unwind/os/os.h"

/* On every 64-bit CPU, the top byte is all zeros or, in a kernel, all ones. */
static bool is_address_of_code(const usp_walker *walker, uint64_t pc) {
    enum { NULL_PAGE = 4096 };
    return pc >= NULL_PAGE && (uint8_t)((pc >> 56) + 1) <= 1 &&
           pc % walker->arch->instruction_alignment == 0;
}

static usp_protection protection_of(const usp_walker *walker, const usp_pc_info *info,
                                    bool in_module, uint64_t address) {
    const usp_stack *stack = &walker->stack;
    if (!in_module && (stack->is_whole || stack->is_cut) && usp_stack_holds(stack, address, 1))
        return USP_PROTECTION_NOT_EXECUTABLE;
    usp_protection protection = usp_protection_at(info, address);
    return !protection && in_module ? USP_PROTECTION_EXECUTABLE : protection;
}

/* Some collections of binaries keep the tables and wipe the code. For ARM they put ones where
 * a call was, to show its length. */
static USP_NOINLINE bool is_wiped(const usp_pc_info *info, uint64_t start) {
    uint8_t code[128]; /* More than any padding between functions. */
    if (usp_read_code(info, start, code, sizeof code) != sizeof code)
        return false;
    for (size_t i = 0; i < sizeof code; i++)
        if (code[i] && code[i] != UINT8_MAX)
            return false;
    return true;
}

static USP_NOINLINE bool is_trampoline(const usp_pc_info *info, uint64_t pc) {
    usp_rule unused;
    return usp_os_trampoline(info, (usp_query){pc, true}, &unused);
}

static bool is_planted(const usp_pc_info *info, uint64_t pc) {
    const usp_image *image = info->image;
    return image && image->is_planted && image->is_planted(image, usp_in_image(info, pc));
}

/* False if the code before `pc` cannot be read. */
static bool find_call(const usp_pc_info *info, uint64_t pc, usp_return_site *site) {
    enum { PAGE = 4096 };
    uint8_t bytes[USP_LONGEST_CALL];
    usp_span code = {bytes, sizeof bytes};
    if (usp_read_code(info, pc - code.size, bytes, code.size) != code.size) {
        /* Code that starts on a page of its own may have nothing readable before it. */
        code.size = (size_t)(pc % PAGE);
        if (!code.size || code.size >= sizeof bytes ||
            usp_read_code(info, pc - code.size, bytes, code.size) != code.size)
            return false;
    }
    site->call = usp_arch_of_code(info, pc - 1)->call_before(code, pc, &site->target);
    return site->call || !info->image ||
           !(is_wiped(info, pc - 64) || is_wiped(info, pc - sizeof bytes));
}

static usp_return_kind classify(const usp_walker *walker, const usp_pc_info *info, uint64_t pc,
                                bool needs_code, usp_return_site *site) {
    if (needs_code && !site->in_module && walker->space->host)
        return USP_RETURN_UNKNOWN;
    usp_protection protection = protection_of(walker, info, site->in_module, pc - 1);
    bool is_code = protection == USP_PROTECTION_EXECUTABLE;
    if (protection == USP_PROTECTION_NOT_EXECUTABLE)
        return USP_RETURN_NOT_CODE;
    if (needs_code && !is_code)
        return USP_RETURN_UNKNOWN;
    if (info->module && info->module->info.format == USP_FORMAT_RUNTIME)
        return USP_RETURN_UNSEEN;
    if (!find_call(info, pc, site))
        return is_code ? USP_RETURN_UNSEEN : USP_RETURN_UNKNOWN;
    if (site->call || is_planted(info, pc) || is_trampoline(info, pc))
        return USP_RETURN_CALLED;
    return site->in_module ? USP_RETURN_NO_CALL
           : is_code       ? USP_RETURN_GENERATED
                           : USP_RETURN_UNKNOWN;
}

static usp_return_site check(const usp_walker *walker, uint64_t pc, bool needs_code) {
    usp_return_site site = {.kind = USP_RETURN_NOT_CODE};
    if (!is_address_of_code(walker, pc))
        return site;
    usp_pc_info info;
    site.in_module = usp_pc_info_find(&info, walker->space, pc - 1, usp_may_block(walker));
    site.kind = classify(walker, &info, pc, needs_code, &site);
    usp_pc_info_release(&info);
    return site;
}

usp_return_site usp_check_return(const usp_walker *walker, uint64_t pc) {
    return check(walker, pc, false);
}

bool usp_may_be_return(const usp_walker *walker, uint64_t word, usp_return_site *site) {
    *site = check(walker, word & walker->space->address_mask, true);
    return site->kind >= USP_RETURN_UNSEEN;
}

usp_protection usp_check_pc(const usp_walker *walker, uint64_t pc, bool *in_module) {
    usp_pc_info info;
    *in_module = false;
    if (!is_address_of_code(walker, pc))
        return USP_PROTECTION_NOT_EXECUTABLE;
    *in_module = usp_pc_info_find(&info, walker->space, pc, usp_may_block(walker));
    usp_protection protection = protection_of(walker, &info, *in_module, pc);
    usp_pc_info_release(&info);
    return protection;
}
