/* plugins LIBRARY: stacks that cross libraries from dlopen, and stacks of coroutines. */
#define UNW_LOCAL_ONLY

#include "measure.h"
#include "relay.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <libunwind.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <ucontext.h>
#include <unistd.h>
#include <unspool/unspool.h>

enum { CROSSED = 19, MOST_LIBRARIES = 2000, WALKS = 2000, ROOM = 64 };

static const char *title;
static link_in_chain loaded[MOST_LIBRARIES];

static void race(const link_in_chain *rest) {
    (void)rest;
    series results[] = {{.name = "usp_backtrace"}, {.name = "libunwind unw_backtrace"}};
    void *pcs[2][ROOM];
    size_t counts[2] = {0};
    for (int turn = 0; turn < 2 * ROUNDS; turn++) {
        int who = turn % 2;
        double start = now_ns();
        for (int i = 0; i < WALKS; i++)
            counts[who] = who ? (size_t)unw_backtrace(pcs[1], ROOM) : usp_backtrace(pcs[0], ROOM);
        results[who].times[turn / 2] = (now_ns() - start) / WALKS;
    }
    require(
        counts[0] > CROSSED && counts[0] <= counts[1] &&
            !memcmp((void *)(pcs[0] + 1), (void *)(pcs[1] + 1), (counts[0] - 1) * sizeof(void *)),
        "both give the same frames");
    print_results(title, "ns a stack", results, 2);
}

/* The loader takes each copy of the file for another library. */
static void load_copy(const char *library, link_in_chain *link) {
    char path[] = "/tmp/unspool-bench-XXXXXX";
    int from = open(library, O_RDONLY), to = mkstemp(path);
    require(sendfile(to, from, NULL, 1 << 20) > 0, "the library can be copied");
    void *handle = dlopen(path, RTLD_NOW), *function = handle ? dlsym(handle, "follow") : NULL;
    require(function && !close(from) && !close(to) && !unlink(path), "the copy loads");
    memcpy((void *)&link->follow, (const void *)&function, sizeof function);
}

static void cross_libraries(const char *library, size_t from, size_t count, const char *work) {
    for (size_t i = from; i < count; i++)
        load_copy(library, &loaded[i]);
    link_in_chain chain[CROSSED + 1] = {[CROSSED] = {race}};
    for (size_t i = 0; i < CROSSED; i++)
        chain[i] = loaded[i * count / CROSSED];
    title = work;
    chain->follow(chain + 1);
}

#define FRAME_OF(size) \
    static void frame_of_##size(const link_in_chain *chain) { \
        char locals[size]; \
        chain->follow(chain + 1); \
        __asm__ volatile("" : : "r"(locals) : "memory"); \
    }
FRAME_OF(64)
FRAME_OF(4096)

static link_in_chain own_chain[CROSSED + 1] = {[CROSSED] = {race}};

static void begin_coroutine(void) {
    own_chain->follow(own_chain + 1);
}

static void run_coroutine(link_in_chain link, const char *work) {
    enum { STACK = 1 << 20 };
    ucontext_t outside, inside;
    for (size_t i = 0; i < CROSSED; i++)
        own_chain[i] = link;
    getcontext(&inside);
    inside.uc_stack = (stack_t){.ss_sp = malloc(STACK), .ss_size = STACK};
    inside.uc_link = &outside;
    makecontext(&inside, begin_coroutine, 0);
    title = work;
    require(inside.uc_stack.ss_sp && swapcontext(&outside, &inside) == 0, "the coroutine runs");
    free(inside.uc_stack.ss_sp);
}

int main(int count, char **words) {
    require(count == 2 && usp_self_init() == USP_OK, "a library is named");
    unw_set_caching_policy(unw_local_addr_space, UNW_CACHE_PER_THREAD);
    run_coroutine((link_in_chain){frame_of_64}, "On a coroutine, 19 frames of 64 bytes");
    run_coroutine((link_in_chain){frame_of_4096}, "On a coroutine, 19 frames of 4 KiB");
    cross_libraries(words[1], 0, CROSSED, "Through 19 libraries from dlopen");
    cross_libraries(words[1], CROSSED, MOST_LIBRARIES, "Through 19 of 2,000 libraries from dlopen");
    return 0;
}
