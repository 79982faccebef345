/* Frames of many shapes, for any compiler and system. It needs no runtime, so it can be linked for
 * a system that we cannot run and be emulated instead. `run_frames` visits them all. */
#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif
#define FUNCTION __attribute__((noinline)) static

typedef long long word;
static volatile word source = 3, sink;
static volatile double real_source = 1.5;

FUNCTION word leaf(word a) {
    return a * source;
}

FUNCTION word fill(volatile char *bytes, word size) {
    bytes[0] = bytes[size - 1] = (char)source;
    return leaf(size) + bytes[0];
}

/* Each keeps one more value alive across a call than the last, and so saves one more register. */
#define KEEP(n) word v##n = count > n ? source : 0;
#define KEEPS(name, kept, reals, locals) \
    FUNCTION word name(word a) { \
        enum { count = kept }; \
        KEEP(0) \
        KEEP(1) \
        KEEP(2) \
        KEEP(3) \
        KEEP(4) \
        KEEP(5) \
        KEEP(6) \
        KEEP(7) \
        KEEP(8) KEEP(9) double x = reals > 0 ? real_source : 0, y = reals > 1 ? real_source : 0; \
        double z = reals > 2 ? real_source : 0; \
        volatile char bytes[locals + 1]; \
        word r = locals ? fill(bytes, locals) : leaf(a); \
        r = ((((r ^ v0) * 3 ^ v1) * 5 ^ v2) * 7 ^ v3) * 9 ^ v4; \
        r = ((((r * 3 ^ v5) * 5 ^ v6) * 7 ^ v7) * 9 ^ v8) * 3 ^ v9; \
        return reals ? (word)((((double)r + x) / 3 + y) / 5 + z) : r; \
    }
KEEPS(keeps_0, 0, 0, 0)
KEEPS(keeps_1, 1, 0, 0)
KEEPS(keeps_2, 2, 0, 0)
KEEPS(keeps_3, 3, 2, 0)
KEEPS(keeps_4, 4, 0, 40)
KEEPS(keeps_5, 5, 3, 600)
KEEPS(keeps_10, 10, 3, 0)
KEEPS(only_reals, 0, 2, 0)
KEEPS(one_real, 1, 1, 0)
KEEPS(large, 2, 0, 3000)
KEEPS(huge, 3, 1, 600000)

FUNCTION word dynamic(word size) {
    word kept = source;
    return fill(__builtin_alloca((unsigned)size), size) + kept;
}

FUNCTION word aligned(word a) {
    _Alignas(64) volatile char bytes[64];
    return fill(bytes, 64) + a;
}

FUNCTION word variadic(int count, ...) {
    __builtin_va_list list;
    __builtin_va_start(list, count);
    word sum = 0;
    while (count--)
        sum += leaf(__builtin_va_arg(list, word));
    __builtin_va_end(list);
    return sum;
}

static word (*volatile pointer)(word);

FUNCTION word exits(word a) {
    if (a == 0)
        return 7;
    word kept = leaf(a);
    if (a == 1)
        return keeps_1(kept + a);
    if (a == 2)
        return pointer(kept * a);
    return leaf(kept) + kept;
}

FUNCTION word selects(word a) {
    switch (a) {
    case 0:
        return keeps_0(a) + 1;
    case 1:
        return keeps_1(a) * 3;
    case 2:
        return keeps_3(a) - a;
    case 3:
        return keeps_4(a) ^ a;
    case 4:
        return keeps_5(a) | 5;
    case 5:
        return keeps_10(a) + a;
    default:
        return a;
    }
}

EXPORT word run_frames(void) {
    pointer = keeps_2; /* Set here, so that the image needs no relocation. */
    for (word i = 0; i < source + 4; i++)
        sink = exits(i) + selects(i);
    sink = only_reals(sink) + one_real(sink) + large(sink) + huge(sink);
    return dynamic(100 + source) + aligned(sink) + variadic(2, sink, source);
}
