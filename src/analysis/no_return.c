#include "analysis/no_return.h"

bool usp_is_named_no_return(const char *name) {
    static const char *const names[] = {"abort",
                                        "exit",
                                        "Exit",
                                        "quick_exit",
                                        "pthread_exit",
                                        "thrd_exit",
                                        "longjmp",
                                        "siglongjmp",
                                        "longjmp_chk",
                                        "assert_fail",
                                        "assert_perror_fail",
                                        "assert_rtn",
                                        "assert2",
                                        "android_log_assert",
                                        "stack_chk_fail",
                                        "chk_fail",
                                        "fortify_fail",
                                        "libc_fatal",
                                        "libc_start_main",
                                        "err",
                                        "errx",
                                        "verr",
                                        "verrx",
                                        "cxa_throw",
                                        "cxa_rethrow",
                                        "cxa_bad_cast",
                                        "cxa_bad_typeid",
                                        "cxa_call_unexpected",
                                        "cxa_throw_bad_array_new_length",
                                        "cxa_pure_virtual",
                                        "cxa_deleted_virtual",
                                        "cxa_call_terminate",
                                        "cxa_end_cleanup",
                                        "Unwind_Resume",
                                        "ZSt9terminatev",
                                        "ZSt10unexpectedv",
                                        "dl_signal_error",
                                        "dl_signal_exception",
                                        "dl_fatal_printf",
                                        "objc_exception_throw",
                                        "ExitProcess",
                                        "ExitThread",
                                        "FreeLibraryAndExitThread",
                                        "RtlExitUserThread",
                                        "RtlExitUserProcess",
                                        "RaiseFailFastException",
                                        "CxxThrowException",
                                        "invalid_parameter_noinfo_noreturn",
                                        "invoke_watson",
                                        "amsg_exit",
                                        "terminate",
                                        "std_terminate"};
    static const char *const mangled_parts[] = {"__throw_", "__glibcxx_assert_fail",
                                                "rethrow_exception"};
    name += strspn(name, "_");
    for (size_t i = 0; i < USP_COUNT(names); i++)
        if (name[0] == names[i][0] && strcmp(name, names[i]) == 0)
            return true;
    for (size_t i = 0; name[0] == 'Z' && i < USP_COUNT(mangled_parts); i++)
        if (strstr(name, mangled_parts[i]))
            return true;
    return strncmp(name, "?_X", 3) == 0 && strstr(name, "@std@@"); /* std::_Xlength_error */
}

bool usp_is_named_may_return(const char *name) {
    return strcmp(name, "error") == 0 || strcmp(name, "error_at_line") == 0;
}

/* Signs that nothing runs on from a call. One in this many calls must show them: a call that
 * returns ends a function only where the compiler knew more, but is often followed by a label. */
enum { ENDS_FUNCTION = 16, ENDS_BLOCK = 2 };

static unsigned weigh_call(usp_program *program, uint32_t call) {
    uint32_t next = call + usp_program_lift(program, call)->length;
    uint32_t resumes = usp_program_skip_padding(program, next);
    if (usp_program_starts_function(program, resumes))
        return ENDS_FUNCTION;
    /* A caller that must pop its arguments does so before a label. */
    size_t jumps;
    bool caller_pops = program->lifter->pushes_arguments && !program->abi.callees_may_pop;
    bool ends_block =
        resumes != next || (caller_pops && usp_program_jumps_to(program, next, &jumps));
    return ends_block ? ENDS_BLOCK : 0;
}

static bool take_census(usp_program *program, uint32_t address) {
    enum { MOST_CALLS = 64 };
    size_t count, seen = 0, weight = 0;
    const uint64_t *calls = usp_program_calls_to(program, address, &count);
    for (size_t i = 0; i < count; i += count / MOST_CALLS + 1, seen++)
        weight += (uint32_t)calls[i] ? weigh_call(program, (uint32_t)calls[i]) : 0;
    return weight >= ENDS_FUNCTION && weight > seen;
}

bool usp_is_called_as_no_return(usp_program *program, uint32_t address) {
    enum { RETURNS = 1, NEVER_RETURNS };
    uint32_t verdict = (uint32_t)usp_dict_get(&program->censuses, address);
    if (!verdict) {
        verdict = take_census(program, address) ? NEVER_RETURNS : RETURNS;
        usp_dict_put(&program->censuses, address, verdict);
    }
    return verdict == NEVER_RETURNS;
}
