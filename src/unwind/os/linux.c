/* Linux and Android. */
#include "arch/linux_abi.h"
#include "unwind/os/os.h"
#include "unwind/return_address.h"

static bool trampoline(const usp_pc_info *info, usp_query query, usp_rule *rule) {
    enum { LAST_INSTRUCTION = 7 }; /* A sample can land on a trampoline's later instructions. */
    const usp_arch *arch = info->space->arch;
    uint8_t code[LAST_INSTRUCTION + USP_LONGEST_TRAMPOLINE];
    size_t before = query.after_call
                        ? 0
                        : (size_t)usp_align_up(LAST_INSTRUCTION + 1, arch->instruction_alignment) -
                              arch->instruction_alignment;
    usp_span bytes = {code, usp_read_code(info, query.pc - before, code, sizeof code)};
    for (size_t back = 0; back <= before; back += arch->instruction_alignment)
        if (arch->linux_abi->trampoline(usp_span_from(bytes, before - back), rule))
            return true;
    return false;
}

/* Whether a system call instruction ends at the frame's pc, or up to `reach` bytes before it. With
 * `rule`, it must also be the one that returns from a signal handler. */
static USP_NOINLINE bool follows_system_call(const usp_walker *walker, size_t reach,
                                             usp_rule *rule) {
    const usp_linux_abi *abi = walker->arch->linux_abi;
    usp_query query = usp_walker_query(walker);
    if (query.after_call)
        return false;
    usp_pc_info info;
    usp_pc_info_find(&info, walker->space, query.pc, usp_may_block(walker));
    size_t size = abi->system_call_size;
    bool follows = false;
    for (size_t back = 0; !follows && back <= reach; back += walker->arch->instruction_alignment) {
        uint8_t code[sizeof abi->system_call];
        follows = usp_read_code(&info, query.pc - back - size, code, size) == size &&
                  memcmp(code, abi->system_call, size) == 0;
    }
    if (follows && rule)
        follows = trampoline(&info, (usp_query){query.pc - size, false}, rule) &&
                  (rule->flags & USP_RULE_SIGNAL_FRAME);
    usp_pc_info_release(&info);
    return follows;
}

/* The child of a clone shares a few instructions with its parent, and then goes on to outermost
 * code that is not the program's own entry point:
 *     syscall; test rax, rax; jl error; jz child; ret; child: xor ebp, ebp */
static bool is_new_thread(usp_walker *walker, usp_found_rule *found) {
    enum { LONGEST_TEST = 16, FURTHEST_CHILD = 24 };
    unsigned result = walker->arch->linux_abi->result;
    if (!usp_walker_knows(walker, result) || walker->registers.value[result] ||
        !follows_system_call(walker, LONGEST_TEST, NULL))
        return false;
    for (unsigned ahead = 0; ahead <= FURTHEST_CHILD;
         ahead += walker->arch->instruction_alignment) {
        usp_look_up_rule(walker->space, (usp_query){usp_walker_pc(walker) + ahead, false},
                         walker->flags, found);
        if (found->has_rule && (found->answer.rule.flags & USP_RULE_OUTERMOST))
            return found->answer.function.start != found->entry_point;
    }
    return false;
}

/* A new thread starts with its parent's link register. */
static bool has_inherited_caller(usp_walker *walker, usp_found_rule *found) {
    enum { CLONE3 = 435 };
    const usp_linux_abi *abi = walker->arch->linux_abi;
    if (!usp_walker_knows(walker, abi->call_number))
        return false;
    uint64_t number = walker->registers.value[abi->call_number];
    if ((number != abi->clone && number != CLONE3) || !is_new_thread(walker, found))
        return false;
    /* Only a rule that saves nothing is sure to come this way when it is cached, too. */
    usp_look_up_rule(walker->space, usp_walker_query(walker), walker->flags, found);
    return found->has_rule && !found->answer.rule.count;
}

static bool in_system_call(usp_walker *walker, usp_found_rule *found) {
    if (follows_system_call(walker, 0, &found->answer.rule))
        return true;
    /* Only a rule that has failed shows that the stack is a new one. */
    if (!walker->stop.reason || !is_new_thread(walker, found))
        return false;
    usp_outermost_rule(walker->arch, &found->answer.rule);
    return true;
}

/* argc, followed by that many pointers and a null one. A parser may have dropped some. */
static bool holds_arguments(usp_walker *walker, uint64_t at) {
    unsigned word = walker->arch->word_size;
    uint64_t count, first, last, end;
    return usp_walker_load(walker, at, word, &count) && count && count <= UINT16_MAX &&
           usp_walker_load(walker, at + word, word, &first) && first > at + count * word &&
           usp_walker_load(walker, at + count * word, word, &last) && (last >= first || !last) &&
           usp_walker_load(walker, at + (count + 1) * word, word, &end) && !end;
}

/* The kernel's arguments are followed by the environment and the auxiliary vector, which always has
 * the size of a page. No program builds the like for itself. */
static bool holds_auxiliary_vector(usp_walker *walker, uint64_t at) {
    enum { AT_PAGESZ = 6, MOST_VARIABLES = 65536, MOST_KEYS = 16, LAST_KEY = 64 };
    enum { SMALLEST_PAGE = 4096, LARGEST_PAGE = 65536 };
    unsigned word = walker->arch->word_size;
    uint64_t value = 0;
    usp_walker_load(walker, at, word, &value);
    at += (value + 2) * word;
    for (unsigned count = 0;
         count < MOST_VARIABLES && usp_walker_load(walker, at, word, &value) && value; count++)
        at += word;
    /* unsetenv leaves further nulls. */
    for (unsigned count = 0;
         count < MOST_VARIABLES && usp_walker_load(walker, at, word, &value) && !value; count++)
        at += word;
    for (unsigned count = 0;
         count < MOST_KEYS && usp_walker_load(walker, at, word, &value) && value < LAST_KEY;
         count++, at += 2 * (uint64_t)word)
        if (value == AT_PAGESZ)
            return usp_walker_load(walker, at + word, word, &value)
                       ? value >= SMALLEST_PAGE && value <= LARGEST_PAGE && !(value & (value - 1))
                       : usp_walker_is_past_copy(walker, at + word);
    return usp_walker_is_past_copy(walker, at);
}

/* A program's entry point pushes a few words at most below its arguments, and no return address. */
static bool begins_thread(usp_walker *walker, uint64_t pc, uint64_t sp) {
    enum { MOST_PUSHED = 32, FUNCTION_ALIGNMENT = 16 };
    unsigned word = walker->arch->word_size;
    usp_return_site site;
    (void)pc;
    for (uint64_t at = sp, value;
         at - sp <= MOST_PUSHED && usp_walker_load(walker, at, word, &value); at += word) {
        if (holds_arguments(walker, at) && holds_auxiliary_vector(walker, at))
            return true;
        if (value % FUNCTION_ALIGNMENT && usp_may_be_return(walker, value, &site))
            break;
    }
    return false;
}

static bool is_thread_start(usp_walker *walker) {
    return begins_thread(walker, usp_walker_pc(walker), usp_walker_sp(walker));
}

const usp_os_ops usp_linux_ops = {
    .entry_modules = (const char *const[]){"libc.so", "libc-", "libpthread", "ld-", "linker", NULL},
    .debris_size = 256,
    .trampoline = trampoline,
    .has_inherited_caller = has_inherited_caller,
    .in_system_call = in_system_call,
    .is_thread_start = is_thread_start,
    .begins_thread = begins_thread,
};
