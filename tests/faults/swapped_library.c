/* swapped_library PLUGIN OTHER_BUILD: a library takes the place of another, or of none, just before
 * each of a walk's questions to the loader in turn, as another thread could have it. Whatever that
 * walk finds, it must leave no rule in the cache that misleads a later one. */
#include "space/space.h"
#include "subjects/trace.h"
#include "support/check.h"

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DEEPEST = 64, NOT_REACHED = 3, SKIPPED = 77 };

static const char *plugin, *other_build;
static void *library;
static traced_fn enter;
static trace own;

/* NULL only unloads. */
static void swap_to(const char *path) {
    if (library)
        dlclose(library);
    library = path ? dlopen(path, RTLD_NOW) : NULL;
    if (!path)
        return;
    CHECK(library);
    traced_fn found = (traced_fn)dlsym(library, "enter");
    if (enter && found != enter) {
        puts("this system does not reuse a library's addresses");
        exit(SKIPPED);
    }
    enter = found;
}

static const usp_host *real_host;
static int questions_left;

static bool find_loaded_after_swap(uint64_t address, const usp_module *listed, usp_loaded *loaded) {
    if (questions_left-- == 0)
        swap_to(other_build);
    return real_host->find_loaded(address, listed, loaded);
}

static usp_registers copied_registers;
static usp_walk_options copied = {.size = sizeof copied, .flags = USP_WALK_NO_SCAN};

/* From the library's frame up. */
KEEP static void copy_stack(void) {
    static uint8_t stack[1 << 12];
    usp_cursor cursor;
    usp_walk_options cold = {sizeof cold, USP_WALK_NO_CACHE};
    usp_self_registers(&copied_registers);
    CHECK(usp_cursor_init(&cursor, usp_self_space(), &copied_registers, &cold) == USP_OK);
    CHECK(usp_cursor_step(&cursor) == USP_STOP_NONE);
    usp_cursor_registers(&cursor, &copied_registers);
    CHECK(usp_self_copy_stack(&copied_registers, stack, sizeof stack, &copied));
}

KEEP static void check_walk(void) {
    void *pcs[DEEPEST];
    CHECK(usp_backtrace(pcs, DEEPEST) > 4);
    CHECK(pcs[2] == own.callers[1] && pcs[3] == own.callers[0]);
}

/* Only a copy can have frames in a library that is free to go. */
static int walk_with_swap(const char *before, int question) {
    usp_space *space = usp_self_space();
    usp_host host = *(real_host = space->host);
    host.find_loaded = find_loaded_after_swap;
    uint64_t pcs[DEEPEST];
    swap_to(before);
    questions_left = question;
    space->host = &host;
    usp_walk(space, &copied_registers, &copied, pcs, DEEPEST, NULL);
    space->host = real_host;
    swap_to(plugin);
    enter(&own, check_walk);
    swap_to(other_build);
    enter(&own, check_walk);
    return questions_left < 0 ? 0 : NOT_REACHED;
}

/* Each in a child, whose cache is still empty. */
static void swap_at_each_question(const char *before) {
    int question = 0, status = 0;
    for (; status == 0; question++) {
        pid_t child = fork();
        if (!child)
            _exit(walk_with_swap(before, question));
        CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
    }
    CHECK(WEXITSTATUS(status) == NOT_REACHED && question > 2);
}

int main(int count, char **words) {
    CHECK(count == 3 && usp_self_init() == USP_OK);
    plugin = words[1];
    other_build = words[2];
    swap_to(other_build);
    swap_to(plugin);
    enter(&own, copy_stack);
    swap_at_each_question(plugin);
    swap_at_each_question(NULL);
    return 0;
}
