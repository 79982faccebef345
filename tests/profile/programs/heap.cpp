// Allocates known amounts in every way. The first argument says how it ends.
#include <unspool/heap.h>

#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <malloc.h>
#include <pthread.h>
#include <string>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define PLANTED extern "C" __attribute__((noinline, noclone))

enum { THREADS = 16, PAGES = 1 << 16 };

static pthread_barrier_t barrier;
static char pool[THREADS][8192];

static void *use(void *block) {
    __asm__ volatile("" : : "r"(block) : "memory");
    return block;
}

PLANTED void planted_leak() {
    for (int i = 0; i < 100; i++)
        use(realloc(use(malloc(7)), 123));
}

PLANTED void planted_peak() {
    void *block = use(calloc(1000, 1001));
    pthread_barrier_wait(&barrier);
    free(block);
}

// More than the peak in all, but never at once.
PLANTED void churn() {
    for (int i = 0; i < 1000; i++)
        free(use(malloc(5000)));
}

PLANTED void pool_leak(char *own) {
    usp_heap_allocated("pool", own, 40);
    use(own);
}

PLANTED void pool_peak(char *own) {
    usp_heap_allocated("pool", own, 3000);
    pthread_barrier_wait(&barrier);
    usp_heap_freed("pool", own);
    use(own);
}

static void *work(void *own) {
    pthread_setname_np(pthread_self(), own == pool ? "first" : "worker");
    planted_leak();
    pool_leak(static_cast<char *>(own));
    planted_peak();
    pool_peak(static_cast<char *>(own) + 64);
    churn();
    return nullptr;
}

struct alignas(256) wide {
    char bytes[512];
};

PLANTED void by_new() {
    use(new int[250]);
    use(new wide);
    delete static_cast<wide *>(use(new wide));
}

PLANTED void by_alignment() {
    void *block;
    if (posix_memalign(&block, 64, 100) == 0)
        use(block);
    use(aligned_alloc(64, 128));
    use(memalign(64, 200));
    use(valloc(300));
}

PLANTED void failed_realloc() {
    volatile size_t too_much = PTRDIFF_MAX;
    use(realloc(use(malloc(77)), too_much));
}

static char *map(size_t size, int protection) {
    return static_cast<char *>(
        use(mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
}

PLANTED void by_mmap() {
    munmap(map(5 * PAGES, PROT_READ | PROT_WRITE) + PAGES, 2 * PAGES);
    use(mremap(map(PAGES, PROT_READ | PROT_WRITE), PAGES, 4 * PAGES, MREMAP_MAYMOVE));
    map(100 * PAGES, PROT_NONE);
}

PLANTED void deep(int levels) {
    if (levels)
        deep(levels - 1);
    else
        use(malloc(31));
    use(nullptr);
}

PLANTED void in_child(void *inherited) {
    free(inherited);
    use(malloc(4321));
}

PLANTED void before_fork() {
    void *block = use(malloc(1234));
    if (!fork()) {
        in_child(block);
        _exit(0);
    }
    wait(nullptr);
}

// 2^levels different stacks.
PLANTED void branch(int levels) {
    if (!levels) {
        free(use(malloc(1)));
        return;
    }
    branch(levels - 1);
    use(pool);
    branch(levels - 1);
    use(nullptr);
}

int main(int count, char **words) {
    std::string ending = count > 1 ? words[1] : "";
    if (ending == "branches") {
        branch(17);
        return 0;
    }
    pthread_t threads[THREADS];
    pthread_barrier_init(&barrier, nullptr, THREADS);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], nullptr, work, pool[i]);
    for (pthread_t thread : threads)
        pthread_join(thread, nullptr);
    by_new();
    by_alignment();
    failed_realloc();
    by_mmap();
    deep(1000);
    if (ending != "alone")
        before_fork();
    if (ending == "killed")
        raise(SIGKILL);
    if (ending == "exec")
        execlp("true", "true", nullptr);
}
