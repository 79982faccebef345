/* Nothing announces a dlclose. glibc counts its loads and its loaded objects, but shows the counts
 * only through dl_iterate_phdr, which takes a lock. So they are found once in the loader's data,
 * where they have lain in this order since glibc 2.12:
 *
 *     struct link_map *_ns_loaded; unsigned _ns_nloaded; ...
 *     size_t _dl_nns; two or three recursive mutexes; unsigned long long _dl_load_adds;
 *
 * The second mutex is the one that dl_iterate_phdr holds. Each count is checked against what that
 * call reports. If any is not found, no rule of an unloadable library is cached. */
#include "targets/linux/loader_state.h"

#include "base/compiler.h"

#include <link.h>
#include <pthread.h>
#include <stdatomic.h>

#if defined(__GLIBC__)

static struct {
    const _Atomic uint32_t *loads;  /* The low half. */
    const _Atomic unsigned *loaded; /* In the first namespace. */
    const _Atomic size_t *namespaces;
    const _Atomic int *lock;   /* Held while a load raises first `loaded` and then `loads`. */
    _Atomic uint64_t agreeing; /* The last pair of counts that was read outside such a moment. */
} counts;

static bool is_recursive(const pthread_mutex_t *mutex) {
    return mutex->__data.__kind == PTHREAD_MUTEX_RECURSIVE;
}

static bool find_loads(const pthread_mutex_t *held, uintptr_t end, uint64_t loads) {
    enum { MOST_NAMESPACES = 16 };
    const size_t *namespaces = (const size_t *)(held - 1) - 1;
    if (!is_recursive(held) || !held->__data.__count || !is_recursive(held - 1) ||
        *namespaces - 1 >= MOST_NAMESPACES)
        return false;
    for (const pthread_mutex_t *next = held + 1; next <= held + 2 && (uintptr_t)(next + 1) <= end;
         next++) {
        const uint32_t *count = (const uint32_t *)(uintptr_t)usp_align_up(
            (uintptr_t)next, _Alignof(unsigned long long));
        if (count[0] == loads && !count[1] && !(next == held + 1 && is_recursive(next))) {
            counts.namespaces = (const _Atomic size_t *)namespaces;
            counts.lock = (const _Atomic int *)&held->__data.__lock;
            counts.loads = (const _Atomic uint32_t *)count;
            return true;
        }
    }
    return false;
}

static USP_NO_SANITIZE void search(uintptr_t start, uintptr_t end, uint64_t loads) {
    unsigned loaded = 0;
    for (const struct link_map *object = _r_debug.r_map; object; object = object->l_next)
        loaded++;
    const uintptr_t *word = (const uintptr_t *)(uintptr_t)usp_align_up(start, sizeof *word);
    while ((uintptr_t)(word + 2) <= end &&
           (*word != (uintptr_t)_r_debug.r_map || (unsigned)word[1] != loaded))
        word++;
    counts.loaded = (const _Atomic unsigned *)(word + 1);
    for (uintptr_t at = (uintptr_t)(word + 2) + sizeof(pthread_mutex_t);
         at + sizeof(pthread_mutex_t) <= end; at += sizeof *word)
        if (find_loads((const pthread_mutex_t *)at, end, loads))
            return;
}

static int visit(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size, (void)context;
    if (!_r_debug.r_ldbase || object->dlpi_addr != _r_debug.r_ldbase)
        return 0;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr;
         !counts.loads && segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W))
            search(start, start + segment->p_memsz, object->dlpi_adds);
    }
    return 1;
}

void usp_linux_find_loader_state(void) {
    dl_iterate_phdr(visit, NULL);
}

static USP_NOINLINE bool do_counts_agree(uint32_t loads, uint64_t pair) {
    if (atomic_load(counts.lock) || atomic_load(counts.loads) != loads)
        return false;
    atomic_store(&counts.agreeing, pair);
    return true;
}

/* The number of unloads, which a load leaves alone; or where that is not known, both counts. */
USP_HOT uint64_t usp_linux_loader_state(void) {
    if (USP_UNLIKELY(!counts.loads))
        return 0;
    uint32_t loads = atomic_load_explicit(counts.loads, memory_order_acquire);
    uint32_t loaded = atomic_load_explicit(counts.loaded, memory_order_acquire);
    uint64_t pair = (uint64_t)loads << 33 | loaded;
    /* Unloads from other namespaces are not counted here, but show before any reuse, by a load. */
    if (USP_UNLIKELY(atomic_load_explicit(counts.namespaces, memory_order_relaxed) > 1))
        return pair;
    if (USP_UNLIKELY(pair != atomic_load_explicit(&counts.agreeing, memory_order_relaxed)) &&
        !do_counts_agree(loads, pair))
        return pair;
    return USP_BIT(32) | (loads - loaded);
}

#else

/* musl never unloads a library. */
void usp_linux_find_loader_state(void) {
}

uint64_t usp_linux_loader_state(void) {
    return 1;
}

#endif
