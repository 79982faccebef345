/* Every compiler extension that the library uses. */
#ifndef USP_BASE_COMPILER_H
#define USP_BASE_COMPILER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define USP_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define USP_BIT(index) ((uint64_t)1 << (index))

#if defined(__GNUC__)

#define USP_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define USP_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define USP_ALWAYS_INLINE inline __attribute__((always_inline))
#define USP_NOINLINE __attribute__((noinline))
/* Linkers put these side by side, so that a cold walk touches few pages of code. */
#define USP_HOT __attribute__((hot))
#define USP_FALLTHROUGH __attribute__((fallthrough))
#if defined(__MINGW32__) && !defined(__clang__)
#define USP_PRINTF(string, first) __attribute__((format(gnu_printf, string, first)))
#else
#define USP_PRINTF(string, first) __attribute__((format(printf, string, first)))
#endif
/* For code that reads live stacks, whose red zones and races are not ours. */
#define USP_NO_SANITIZE __attribute__((no_sanitize("address", "thread")))
#define USP_PREFETCH(address) __builtin_prefetch(address)
/* On the true stack, where a sanitizer may not keep locals. */
#define USP_STACK_POSITION() ((uintptr_t)__builtin_frame_address(0))
/* Hides what the optimiser knows about a value, so it cannot swap in an equal but slower one. */
#define USP_OPAQUE(variable) __asm__ volatile("" : "+r"(variable))

typedef uint32_t usp_unaligned32 __attribute__((aligned(1), may_alias));
typedef uint64_t usp_unaligned64 __attribute__((aligned(1), may_alias));

/* Both need a value that is not zero. */
static inline unsigned usp_lowest_bit(uint64_t value) {
    return (unsigned)__builtin_ctzll(value);
}

static inline unsigned usp_highest_bit(uint64_t value) {
    return 63 - (unsigned)__builtin_clzll(value);
}

#else

#include <intrin.h>

#define USP_LIKELY(condition) (condition)
#define USP_UNLIKELY(condition) (condition)
#define USP_ALWAYS_INLINE __forceinline
#define USP_NOINLINE __declspec(noinline)
#define USP_HOT
#define USP_FALLTHROUGH (void)0
#define USP_PRINTF(string, first)
#define USP_NO_SANITIZE
#define USP_PREFETCH(address) (void)(address)
#define USP_STACK_POSITION() ((uintptr_t)_AddressOfReturnAddress())
#define USP_OPAQUE(variable) (void)(variable)

typedef uint32_t usp_unaligned32;
typedef uint64_t usp_unaligned64;

static inline unsigned usp_lowest_bit(uint64_t value) {
    unsigned long index;
    if (_BitScanForward(&index, (uint32_t)value))
        return index;
    _BitScanForward(&index, (uint32_t)(value >> 32));
    return index + 32;
}

static inline unsigned usp_highest_bit(uint64_t value) {
    unsigned long index;
    if (_BitScanReverse(&index, (uint32_t)(value >> 32)))
        return index + 32;
    _BitScanReverse(&index, (uint32_t)value);
    return index;
}

#endif

/* Tells AddressSanitizer which bytes of a block are in use. */
#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define USP_HAS_ASAN 1
#endif
#endif
#ifdef USP_HAS_ASAN
#include <sanitizer/asan_interface.h>
#define USP_POISON __asan_poison_memory_region
#define USP_UNPOISON __asan_unpoison_memory_region
#else
#define USP_POISON(bytes, size) (void)0
#define USP_UNPOISON(bytes, size) (void)0
#endif

static inline uint64_t usp_min(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t usp_max(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* The size of a buffer, from a 64-bit count that may exceed it. */
static inline size_t usp_clamp(uint64_t count, size_t limit) {
    return count < limit ? (size_t)count : limit;
}

/* `alignment` is a power of two. */
static inline uint64_t usp_align_up(uint64_t value, uint64_t alignment) {
    return (value + alignment - 1) & ~(alignment - 1);
}

#endif
