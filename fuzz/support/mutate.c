#include "harness.h"

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);

static uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 33);
}

size_t mutate_in_place(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
    enum { WINDOW = 32, TRIES = 64 };
    uint64_t state = seed;
    if (size <= WINDOW || next_random(&state) % 8 == 0)
        return LLVMFuzzerMutate(bytes, size, capacity);
    size_t at = next_random(&state) % size;
    for (int tries = 0; !bytes[at] && tries < TRIES; tries++)
        at = next_random(&state) % size;
    at = usp_clamp(at - usp_min(at, WINDOW / 2), size - WINDOW);
    uint8_t window[WINDOW];
    memcpy(window, bytes + at, WINDOW);
    memcpy(bytes + at, window, LLVMFuzzerMutate(window, WINDOW, WINDOW));
    return size;
}
