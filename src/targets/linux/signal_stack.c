#include "targets/linux/signal_stack.h"

#include "base/os.h"
#include "targets/linux/import_slots.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Other handlers come to run on it too. The guard is a whole page on every CPU. */
enum { GUARD = 64 << 10, SIZE = 256 << 10 };

static pthread_key_t owner;
static bool has_key;

static void release(void *pages) {
    stack_t now;
    if (sigaltstack(NULL, &now) == 0 && now.ss_sp == (char *)pages + GUARD &&
        sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) != 0)
        return;
    usp_pages_free(pages, GUARD + SIZE);
}

static void make_key(void) {
    has_key = pthread_key_create(&owner, release) == 0;
}

bool usp_ensure_signal_stack(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    stack_t now;
    if (sigaltstack(NULL, &now) == 0 && !(now.ss_flags & SS_DISABLE))
        return true;
    pthread_once(&once, make_key);
    char *pages = has_key ? pthread_getspecific(owner) : NULL;
    if (has_key && !pages && (pages = usp_pages_alloc(GUARD + SIZE)))
        mprotect(pages, GUARD, PROT_NONE);
    return pages && pthread_setspecific(owner, pages) == 0 &&
           sigaltstack(&(stack_t){.ss_sp = pages + GUARD, .ss_size = SIZE}, NULL) == 0;
}

typedef struct {
    void *(*run)(void *argument);
    void *argument;
} thread_start;

static int (*real_create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

static USP_NOINLINE thread_start prepare_thread(thread_start *given) {
    thread_start start = *given;
    free(given);
    usp_ensure_signal_stack();
    return start;
}

/* It ends with a tail call, and so leaves no frame. */
static void *begin_thread(void *given) {
    thread_start start = prepare_thread(given);
    return start.run(start.argument);
}

static thread_start *wrap(void *(*run)(void *), void *argument) {
    thread_start *start = malloc(sizeof *start);
    if (start)
        *start = (thread_start){run, argument};
    return start;
}

static int create_thread(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                         void *argument) {
    thread_start *start = wrap(run, argument);
    int failure =
        real_create(thread, attributes, start ? begin_thread : run, start ? start : argument);
    if (failure)
        free(start);
    return failure;
}

/* thrd_create, whose threads return an int where the others return a pointer. */
static int (*real_create_c11)(pthread_t *, void *(*)(void *), void *);

static int create_c11_thread(pthread_t *thread, void *(*run)(void *), void *argument) {
    thread_start *start = wrap(run, argument);
    int failure = real_create_c11(thread, start ? begin_thread : run, start ? start : argument);
    if (failure)
        free(start);
    return failure;
}

static void redirect(void *context, const char *name, usp_import_slot slot) {
    (void)context;
    if (real_create && strcmp(name, "pthread_create") == 0)
        usp_redirect_import(slot, (usp_any_function)create_thread);
    if (real_create_c11 && strcmp(name, "thrd_create") == 0)
        usp_redirect_import(slot, (usp_any_function)create_c11_thread);
}

/* A program without PIE that takes a function's address makes its own stub stand for it. That stub
 * calls through a slot, and so would lead back here. */
static void find_real(const char *name, void *function) {
    void *found = dlsym(RTLD_DEFAULT, name);
#ifdef __GLIBC__
    Dl_info place;
    const ElfW(Sym) *symbol = NULL;
    if (found && dladdr1(found, &place, (void **)&symbol, RTLD_DL_SYMENT) &&
        (!symbol || symbol->st_shndx == SHN_UNDEF))
        found = dlsym(RTLD_NEXT, name);
#endif
    memcpy(function, (const void *)&found, sizeof found);
}

void usp_give_new_threads_signal_stacks(void) {
    if (!real_create) {
        find_real("pthread_create", (void *)&real_create);
        find_real("thrd_create", (void *)&real_create_c11);
    }
    usp_each_import_slot(redirect, NULL);
}
