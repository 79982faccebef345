#include "unwind/system_call.h"

#include "unwind/place.h"

/* Whether a system call instruction ends at the frame's pc, or up to `reach` bytes before it. */
static bool follows_system_call(const usp_walker *walker, usp_place *place, size_t reach) {
    const usp_arch *arch = walker->arch;
    usp_query query = usp_walker_query(walker);
    place->pin = (usp_pin){0};
    if (query.after_call)
        return false;
    usp_place_find(place, walker->space, query.pc, walker->flags & USP_WALK_MAY_BLOCK);
    size_t size = arch->system_call_size;
    for (size_t back = 0; back <= reach; back += arch->instruction_alignment) {
        uint8_t code[sizeof arch->system_call];
        if (usp_place_read_code(place, query.pc - back - size, code, size) == size &&
            memcmp(code, arch->system_call, size) == 0)
            return true;
    }
    return false;
}

bool usp_is_in_signal_return(const usp_walker *walker, usp_rule *rule) {
    usp_place place;
    usp_query at_call = {usp_walker_pc(walker) - walker->arch->system_call_size, false};
    bool is_in = follows_system_call(walker, &place, 0) &&
                 usp_place_trampoline(&place, at_call, rule) &&
                 (rule->flags & USP_RULE_SIGNAL_FRAME);
    usp_unpin(&place.pin);
    return is_in;
}

/* Out of line, so that the place is not on the stack while tables are read. */
static USP_NOINLINE bool was_given_zero(const usp_walker *walker) {
    enum { RESULT = 0, LONGEST_TEST = 16 }; /* rax, eax or x0 */
    usp_place place;
    if (!usp_walker_knows(walker, RESULT) || walker->registers.value[RESULT])
        return false;
    bool follows = follows_system_call(walker, &place, LONGEST_TEST);
    usp_unpin(&place.pin);
    return follows;
}

/* The child shares a few instructions with its parent, and then goes on to outermost code:
 *     syscall; test rax, rax; jl error; jz child; ret; child: xor ebp, ebp */
bool usp_is_new_thread(const usp_walker *walker, usp_found_rule *scratch) {
    enum { FURTHEST_CHILD = 24 };
    if (!was_given_zero(walker))
        return false;
    for (unsigned ahead = 0; ahead <= FURTHEST_CHILD;
         ahead += walker->arch->instruction_alignment) {
        usp_query query = {usp_walker_pc(walker) + ahead, false};
        usp_look_up_rule(walker->space, query, walker->flags, scratch);
        if (scratch->has_rule && (scratch->answer.rule.flags & USP_RULE_OUTERMOST))
            return true;
    }
    return false;
}

bool usp_has_inherited_link(const usp_walker *walker, usp_found_rule *scratch) {
    enum { NUMBER = 8, CLONE = 220, CLONE3 = 435 }; /* x8, and Linux's numbers on arm64 */
    if (walker->arch->link == USP_NO_REGISTER || !usp_walker_knows(walker, NUMBER))
        return false;
    uint64_t number = walker->registers.value[NUMBER];
    if ((number != CLONE && number != CLONE3) || !usp_is_new_thread(walker, scratch))
        return false;
    /* Only a rule that saves nothing is sure to come this way when it is cached, too. */
    usp_look_up_rule(walker->space, usp_walker_query(walker), walker->flags, scratch);
    return scratch->has_rule && !scratch->answer.rule.count;
}
