/* Built once as ARM64EC and once as x86-64. Each half calls the other, down to a leaf. */
long in_arm64(long depth), in_x64(long depth);

#ifdef _M_ARM64EC
#define THIS in_arm64
#define OTHER in_x64
#else
#define THIS in_x64
#define OTHER in_arm64
#endif

static volatile long source = 3;

__attribute__((noinline)) static long leaf(long value) {
    return value * source;
}

long THIS(long depth) {
    long first = source, second = source;
    volatile char *room = __builtin_alloca((unsigned long long)depth * 16 + 1);
    room[0] = (char)leaf(depth);
    return (depth ? OTHER(depth - 1) : 0) * first + second + room[0];
}
