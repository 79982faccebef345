/* Leaves that keep their CFA in the red zone, and a spare at the top of a frame that they do not
 * clear. So a brief call from deeper down leaves a spare that looks as good as the real one. */
#define LEAF(name, lose_track) \
    void name(long turns); \
    __asm__(".text; .globl " #name "; .type " #name ", @function; " #name ": .cfi_startproc;" \
            "mov %rsp, %rax; .cfi_def_cfa_register rax; sub $512, %rsp;" lose_track \
            "mov %rax, 504(%rsp); mov %rax, -8(%rsp);" \
            ".cfi_escape 0x0f, 5, 0x77, 0x78, 0x06, 0x23, 8;" /* cfa = [rsp - 8] + 8 */ \
            "xor %eax, %eax; 1: dec %rdi; jnz 1b;" \
            "mov -8(%rsp), %rsp; .cfi_def_cfa rsp, 8; ret; .cfi_endproc;" \
            ".size " #name ", . - " #name)

LEAF(analysable, "");
LEAF(opaque, "mov %rsp, %rcx; bswap %rcx; bswap %rcx; mov %rcx, %rsp;");

#define CALLERS(leaf) \
    __attribute__((noinline)) static void brief_##leaf(void) { \
        volatile char depth[128]; \
        depth[0] = 0; \
        leaf(1); \
        depth[1] = depth[0]; \
    } \
    __attribute__((noinline)) static void busy_##leaf(void) { \
        leaf(500000000); \
        __asm__ volatile(""); \
    }

CALLERS(analysable)
CALLERS(opaque)

int main(void) {
    brief_analysable();
    busy_analysable();
    brief_opaque();
    busy_opaque();
    return 0;
}
