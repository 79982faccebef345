/* in_process SCENARIO PLUGIN_FOLDER */
#include "scenario.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>

_Thread_local volatile bool forbids_allocation;
_Atomic int forbidden_allocations;
static const char *plugin_folder;

void *__libc_malloc(size_t size), *__libc_calloc(size_t count, size_t size),
    *__libc_realloc(void *block, size_t size);
void __libc_free(void *block);

static void note_allocation(void) {
    if (forbids_allocation)
        forbidden_allocations++;
}

void *malloc(size_t size) {
    note_allocation();
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
    note_allocation();
    return __libc_calloc(count, size);
}

void *realloc(void *block, size_t size) {
    note_allocation();
    return __libc_realloc(block, size);
}

void free(void *block) {
    note_allocation();
    __libc_free(block);
}

bool contains(void *const *pcs, size_t count, const void *pc) {
    while (count && pcs[count - 1] != pc)
        count--;
    return count > 0;
}

KEEP void prepare_stack(void) {
    uint64_t found[DEEPEST];
    usp_registers registers;
    usp_self_registers(&registers);
    usp_walk_options options = {sizeof options, USP_WALK_MAY_BLOCK};
    if (!LIBC_HAS_TABLES)
        usp_walk(usp_self_space(), &registers, &options, found, DEEPEST, NULL);
}

KEEP void check_stack(void) {
    void *ours[DEEPEST], *peer[DEEPEST];
    prepare_stack();
    errno = EDOM;
    forbids_allocation = true;
    size_t count = usp_backtrace(ours, DEEPEST);
    forbids_allocation = false;
    CHECK(errno == EDOM);
    /* On 32-bit x86 the peer runs on past the start of a coroutine. */
    size_t peer_count = (size_t)backtrace(peer, DEEPEST);
    CHECK(count > 1 && (count == peer_count || (sizeof(void *) == 4 && count + 1 == peer_count) ||
                        (!LIBC_HAS_TABLES && count > peer_count && peer_count > 1)));
    size_t shared = count < peer_count ? count : peer_count;
    CHECK(ours[1] == RETURN_ADDRESS());
    CHECK(memcmp((void *)(ours + 1), (void *)(peer + 1), (shared - 1) * sizeof *ours) == 0);

    usp_registers registers;
    usp_self_registers(&registers);
    usp_cursor cursor;
    usp_walk_options cold = {sizeof cold, USP_WALK_NO_CACHE};
    CHECK(usp_cursor_init(&cursor, usp_self_space(), &registers, &cold) == USP_OK);
    for (size_t i = 1; i < count; i++) {
        usp_frame frame;
        CHECK(usp_cursor_step(&cursor) == USP_STOP_NONE);
        usp_cursor_frame(&cursor, &frame);
        CHECK(frame.pc == (uintptr_t)ours[i]);
        CHECK(frame.trust == USP_TRUST_CFI ||
              (!LIBC_HAS_TABLES && frame.trust == USP_TRUST_ANALYSIS));
    }
    CHECK(usp_cursor_step(&cursor) == USP_STOP_COMPLETE);
}

KEEP void descend(int depth, void (*then)(void)) {
    if (depth)
        descend(depth - 1, then);
    else
        then();
    NO_TAIL_CALL();
}

void *load_plugin(const char *name) {
    char path[4096];
    (void)snprintf(path, sizeof path, "%s/%s.so", plugin_folder, name);
    void *plugin = dlopen(path, RTLD_LAZY);
    CHECK(plugin);
    return plugin;
}

int main(int count, char **words) {
#define SCENARIO(name) \
    { #name, scenario_##name }
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        SCENARIO(plain),       SCENARIO(random),      SCENARIO(coroutine),
        SCENARIO(fork),        SCENARIO(copy),        SCENARIO(descriptors),
        SCENARIO(corrupt),     SCENARIO(seccomp),     SCENARIO(signals),
        SCENARIO(wild_call),   SCENARIO(small_stack), SCENARIO(storm),
        SCENARIO(constructor), SCENARIO(replaced),    SCENARIO(prepared),
        SCENARIO(overflow),    SCENARIO(refresh),     SCENARIO(range_in_library),
        SCENARIO(forged),      SCENARIO(cloned),      SCENARIO(adjoining),
        SCENARIO(jumped_out),  SCENARIO(stalled),     SCENARIO(located_late),
    };
    CHECK(count == 3);
    plugin_folder = words[2];
    void *pc;
    CHECK(usp_backtrace(&pc, 1) == 0);
    backtrace(&pc, 1);                     /* It loads libgcc on first use. */
    if (strcmp(words[1], "replaced") == 0) /* Loaded before init is not loaded for good. */
        load_plugin("small");
    forbids_allocation = true;
    CHECK(usp_self_init() == USP_OK);
    forbids_allocation = false;
    prepare_stack();
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(words[1], scenarios[i].name) != 0)
            continue;
        scenarios[i].run();
        CHECK(forbidden_allocations == 0);
        return 0;
    }
    return 2;
}
