// Takes stacks in each way that profilers do, and prints them as offsets. The output must be the
// same with libunspool-preload.so as without.
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <dlfcn.h>
#include <execinfo.h>
#include <initializer_list>
#include <pthread.h>
#include <unistd.h>
#include <unwind.h>
#ifdef WITH_LIBUNWIND
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#endif

#define KEPT __attribute__((noinline))

namespace {

volatile int sink;

void print_pc(uintptr_t pc) {
    Dl_info place;
    bool is_known = dladdr(reinterpret_cast<void *>(pc), &place);
    printf(" %lx", pc - (is_known ? reinterpret_cast<uintptr_t>(place.dli_fbase) : 0));
}

void print_stack(const char *title, void **pcs, int count) {
    printf("%s", title);
    for (int i = 0; i < count; i++)
        print_pc(reinterpret_cast<uintptr_t>(pcs[i]));
    puts("");
}

#ifdef WITH_LIBUNWIND
KEPT void walk_with_cursor(int named_from) {
    unw_context_t context;
    unw_cursor_t cursor;
    unw_getcontext(&context);
    unw_init_local(&cursor, &context);
    int result, depth = 0;
    do {
        unw_word_t pc, sp, offset = 0;
        char name[256] = "";
        unw_get_reg(&cursor, UNW_REG_IP, &pc);
        unw_get_reg(&cursor, UNW_REG_SP, &sp);
        print_pc(pc);
        if (depth < 3)
            printf("@%ld", static_cast<long>(sp - reinterpret_cast<uintptr_t>(&context)));
        if (depth++ >= named_from && unw_get_proc_name(&cursor, name, sizeof name, &offset) == 0)
            printf("=%s+%lx", name, offset);
        if (named_from == 0)
            printf("[%d]", unw_get_reg(&cursor, 999, &offset));
    } while ((result = unw_step(&cursor)) > 0);
    printf(" ends with %d\n", result);
}
#else
_Unwind_Reason_Code print_frame(_Unwind_Context *context, void *first_cfa) {
    int is_interrupted = 0;
    uintptr_t pc = _Unwind_GetIP(context), &first = *static_cast<uintptr_t *>(first_cfa);
    print_pc(pc);
    if (pc && _Unwind_GetIPInfo(context, &is_interrupted) == pc)
        printf("/%d", is_interrupted);
    if (!first) {
        first = _Unwind_GetCFA(context);
        printf("@%ld", static_cast<long>(reinterpret_cast<uintptr_t>(first_cfa) - first));
        print_pc(_Unwind_GetRegionStart(context));
    }
    return _URC_NO_REASON;
}
#endif

KEPT void take_all() {
    void *pcs[400];
    for (int capacity : {400, 3, 1, 0})
        print_stack("backtrace", pcs, backtrace(pcs, capacity));
#ifdef WITH_LIBUNWIND
    print_stack("unw_backtrace", pcs, unw_backtrace(pcs, 400));
    for (int named_from : {0, 2, 1000})
        walk_with_cursor(named_from);
#else
    uintptr_t first_cfa = 0;
    printf(" ends with %d\n", _Unwind_Backtrace(print_frame, &first_cfa));
#endif
    sink = 1;
}

KEPT void descend(int depth) {
    depth ? descend(depth - 1) : take_all();
    sink = depth;
}

struct Cleanup {
    const char *name;
    ~Cleanup() {
        printf("cleaned up %s\n", name);
    }
};

KEPT void fail() {
    Cleanup cleanup{"after a throw"};
    throw 7;
}

void *wait_for_cancellation(void *) {
    Cleanup cleanup{"after a cancellation"};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
    take_all();
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, nullptr);
    for (;;)
        pause();
}

} // namespace

extern "C" int run_all() {
    descend(3);
    descend(200);
    (void)signal(SIGUSR1, [](int) { descend(1); });
    (void)raise(SIGUSR1);
    try {
        fail();
    } catch (int number) {
        printf("caught %d\n", number);
    }
#ifndef WITH_LIBUNWIND // glibc cancels with libgcc, whose contexts libunwind cannot read.
    pthread_t thread;
    pthread_create(&thread, nullptr, wait_for_cancellation, nullptr);
    pthread_cancel(thread);
    pthread_join(thread, nullptr);
#endif
    return fflush(stdout);
}

int main() {
    return run_all() * 2;
}
