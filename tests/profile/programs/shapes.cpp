// A program with known costs. SLOWER makes one function take 20% longer.
#include <ctime>
#include <pthread.h>
#include <vector>

#ifndef SLOWER
#define SLOWER 0
#endif

static volatile unsigned long turns;

// By the thread's own clock, so that a busy machine changes nothing.
static inline __attribute__((always_inline)) long now() {
    timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

#define SPIN(ms) \
    for (long end = now() + (ms)*1000; now() < end;) \
        for (int i = 0; i < 50000; i++) \
    turns = turns + 1

namespace shop {
template <typename T> struct cart {
    template <typename U> __attribute__((noinline)) long add(U &, long ms) const {
        SPIN(ms); // The hot line.
        return ms;
    }
};
} // namespace shop

__attribute__((noinline)) void early() {
    std::vector<int> items;
    turns = static_cast<unsigned long>(shop::cart<int>().add(items, 300) + 1);
}

__attribute__((noinline)) void late() {
    int item;
    turns = static_cast<unsigned long>(shop::cart<char>().add(item, 100) + 1);
}

__attribute__((noinline)) void regressed() {
    SPIN(SLOWER ? 300 : 250);
}

static void *on_thread(void *) {
    pthread_setname_np(pthread_self(), "helper");
    regressed();
    return nullptr;
}

int main() {
    early();
    pthread_t thread;
    pthread_create(&thread, nullptr, on_thread, nullptr);
    pthread_join(thread, nullptr);
    late();
}
