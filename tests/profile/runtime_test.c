/* Stacks that go native, generated, native, in this process on x86-64. */
#include "support/test.h"

#include <elf.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void __register_frame(void *records);
void __deregister_frame(void *records);

typedef void (*native_fn)(void);
typedef void (*generated_fn)(native_fn callee, void *stack);

enum { BARE = 0, FRAMED = 64, SWITCHER = 128, TRAMPOLINE = 192, TABLE = 256, STACK = 1 << 18 };

/* sub $40,%rsp; call *%rdi; add $40,%rsp; ret */
static const uint8_t bare[] = {0x48, 0x83, 0xec, 40, 0xff, 0xd7, 0x48, 0x83, 0xc4, 40, 0xc3};
/* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret */
static const uint8_t framed[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
/* push %rbx; mov %rsp,%rbx; mov %rsi,%rsp; call *%rdi; mov %rbx,%rsp; pop %rbx; ret */
static const uint8_t switcher[] = {0x53, 0x48, 0x89, 0xe3, 0x48, 0x89, 0xf4,
                                   0xff, 0xd7, 0x48, 0x89, 0xdc, 0x5b, 0xc3};
/* A CIE, an FDE for `bare` that reaches it from TABLE by a relative pointer, and the end. */
static const uint8_t eh_frame[] = {
    20, 0, 0,    0, 0, 0,    0,    0,  1,    'z',  'R', 0, 1, 0x78, 16,   1,    0x1b, 0x0c,
    7,  8, 0x90, 1, 0, 0,    20,   0,  0,    0,    28,  0, 0, 0,    0xe0, 0xfe, 0xff, 0xff,
    11, 0, 0,    0, 0, 0x44, 0x0e, 48, 0x46, 0x0e, 8,   0, 0, 0,    0,    0};

static uint8_t *code;
static usp_space *space;
static uint32_t walk_flags;
static _Thread_local struct {
    uint64_t pcs[64];
    usp_trust trusts[64];
    size_t count;
    usp_stop stop;
} seen;

static uint64_t at(size_t offset) {
    return (uintptr_t)code + offset;
}

__attribute__((noinline)) static void walk_here(void) {
    usp_registers registers;
    usp_self_registers(&registers);
    usp_walk_options options = {sizeof options, USP_WALK_NO_SCAN | walk_flags,
                                .trusts = seen.trusts};
    seen.count = usp_walk(space, &registers, &options, seen.pcs, 64, &seen.stop);
}

/* Whether the walk is whole, with the generated frame and then this function's in their places. */
__attribute__((noinline)) static bool walks_through(size_t offset, usp_trust trust) {
    ((generated_fn)at(offset))(walk_here, NULL);
    return seen.stop.reason == USP_STOP_COMPLETE && seen.pcs[1] == at(offset + 6) &&
           seen.trusts[2] == trust && seen.pcs[3] == (uintptr_t)__builtin_return_address(0);
}

static void assert_named(size_t offset, const char *name) {
    usp_module *module = usp_space_module_at(space, at(offset));
    usp_module_info info = {.size = sizeof info};
    assert_non_null(module);
    usp_module_describe(module, &info);
    assert_string_equal(info.name, name);
    usp_module_release(module);
}

static void add(usp_runtime_code range) {
    range.size = sizeof range;
    assert_ok(usp_space_add_runtime_code(space, &range, &error));
}

static int forget_code(void **state) {
    (void)state;
    walk_flags = 0;
    return usp_space_remove(space, at(0), TABLE, NULL);
}

TEST(tables_and_frame_pointers) {
    assert_false(walks_through(BARE, USP_TRUST_CFI));
    add((usp_runtime_code){.kind = USP_RUNTIME_EH_FRAME,
                           at(BARE),
                           sizeof bare,
                           .table = at(TABLE),
                           .table_size = sizeof eh_frame});
    add((usp_runtime_code){.kind = USP_RUNTIME_FRAME_POINTER, at(FRAMED), sizeof framed});
    for (int warm = 0; warm < 2; warm++) {
        assert_true(walks_through(BARE, USP_TRUST_CFI));
        assert_true(walks_through(FRAMED, USP_TRUST_FRAME_POINTER));
    }
    forget_code(NULL);
    assert_false(walks_through(BARE, USP_TRUST_CFI));
}

TEST(a_function_table) {
    enum { UNWIND_INFO = 512, ENTRY = 528 };
    /* Version 1, a prologue of 4 bytes, one code: at offset 4, allocate 40 bytes. */
    memcpy(code + UNWIND_INFO, (uint8_t[]){1, 4, 1, 0, 4, 0x42}, 6);
    memcpy(code + ENTRY, (uint32_t[]){BARE, sizeof bare, UNWIND_INFO}, 12);
    add((usp_runtime_code){.kind = USP_RUNTIME_FUNCTION_TABLE,
                           at(BARE),
                           sizeof bare,
                           .table = at(ENTRY),
                           .table_size = 12,
                           .table_base = at(0)});
    assert_true(walks_through(BARE, USP_TRUST_CFI));
}

TEST(tables_given_to_libgcc) {
    walk_flags = USP_WALK_MAY_BLOCK;
    __register_frame(code + TABLE);
    assert_true(walks_through(BARE, USP_TRUST_CFI));
    __deregister_frame(code + TABLE);
    assert_false(walks_through(BARE, USP_TRUST_CFI));

    walk_flags = 0;
    assert_ok(usp_space_register_frames(space, at(TABLE), "registered", &error));
    assert_true(walks_through(BARE, USP_TRUST_CFI));
    assert_named(BARE, "registered");
    assert_ok(usp_space_deregister_frames(space, at(TABLE), &error));
    assert_false(walks_through(BARE, USP_TRUST_CFI));
}

static usp_runtime_result step_switcher(void *context, usp_registers *registers) {
    (void)context;
    const uint64_t *saved = (const uint64_t *)registers->value[USP_X86_64_RBX];
    usp_registers_set(registers, USP_X86_64_RBX, saved[0]);
    usp_registers_set(registers, USP_X86_64_RIP, saved[1]);
    usp_registers_set(registers, USP_X86_64_RSP, (uintptr_t)(saved + 2));
    return USP_RUNTIME_STEPPED;
}

static uint8_t *goroutine_stack, *system_stack;

static void in_c(void) {
    ((generated_fn)at(SWITCHER))(walk_here, goroutine_stack - STACK / 2);
    __asm__ volatile("");
}

static void in_go(void) {
    ((generated_fn)at(SWITCHER))(in_c, system_stack);
    __asm__ volatile("");
}

/* As cgo does it: from a goroutine's stack to the system's, and back to further down the first. */
TEST(a_runtime_that_switches_stacks_in_both_directions) {
    add((usp_runtime_code){
        .kind = USP_RUNTIME_CALLBACK, at(SWITCHER), sizeof switcher, .step = step_switcher});
    uint8_t *both =
        mmap(NULL, 2 * STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int above = 0; above < 4; above++) {
        goroutine_stack = both + (above % 2 ? STACK : 2 * STACK);
        system_stack = both + (above % 2 ? 2 * STACK : STACK);
        ((generated_fn)at(SWITCHER))(in_go, goroutine_stack);
        assert_int_equal(seen.stop.reason, USP_STOP_COMPLETE);
        for (size_t i = 1; i <= 5; i += 2) {
            assert_int_equal(seen.pcs[i], at(SWITCHER + 9));
            assert_int_equal(seen.trusts[i + 1], USP_TRUST_RUNTIME);
        }
        assert_int_equal(seen.pcs[7], (uintptr_t)__builtin_return_address(0));
    }
}

static usp_runtime_result undo_probe(void *original, usp_registers *registers) {
    usp_registers_set(registers, USP_X86_64_RIP, (uintptr_t)original);
    return USP_RUNTIME_STEPPED;
}

__attribute__((noinline)) static void walk_under_probe(bool is_repaired) {
    void *volatile *slot = (void **)__builtin_frame_address(0) + 1, *original = *slot;
    if (is_repaired)
        add((usp_runtime_code){.kind = USP_RUNTIME_CALLBACK,
                               at(TRAMPOLINE - 1),
                               2,
                               .step = undo_probe,
                               .context = original});
    *slot = code + TRAMPOLINE;
    walk_here();
    *slot = original;
}

TEST(a_return_probe_is_an_honest_stop_that_can_be_repaired) {
    walk_flags = USP_WALK_NO_FRAME_POINTERS;
    walk_under_probe(false);
    assert_int_equal(seen.stop.reason, USP_STOP_NO_MODULE);
    assert_int_equal(seen.stop.pc, at(TRAMPOLINE));
    walk_under_probe(true);
    assert_int_equal(seen.stop.reason, USP_STOP_COMPLETE);
    assert_int_equal(seen.pcs[4], (uintptr_t)__builtin_return_address(0));
}

static atomic_bool is_done;
static atomic_uint walks, wrong_walks;

static void *keep_walking(void *unused) {
    for (; !is_done; walks++) {
        wrong_walks += !walks_through(FRAMED, USP_TRUST_FRAME_POINTER);
        walks_through(BARE, USP_TRUST_CFI);
    }
    return unused;
}

TEST(ranges_come_and_go_while_others_walk) {
    add((usp_runtime_code){.kind = USP_RUNTIME_FRAME_POINTER, at(FRAMED), sizeof framed});
    pthread_t thread;
    pthread_create(&thread, NULL, keep_walking, NULL);
    for (int i = 0; i < 200 || walks < 2000; i++) {
        assert_ok(usp_space_register_frames(space, at(TABLE), NULL, &error));
        assert_true(walks_through(BARE, USP_TRUST_CFI));
        assert_ok(usp_space_deregister_frames(space, at(TABLE), &error));
    }
    is_done = true;
    pthread_join(thread, NULL);
    assert_int_equal(wrong_walks, 0);
}

TEST(a_perf_map_whose_later_lines_win) {
    char path[] = "/tmp/unspool-map-XXXXXX";
    int file = mkstemp(path);
    dprintf(file, "%lx 20 old\nrubbish\n0x%lx 0x8 new name\n%lx 8 main\n%lx 8 unfinis", at(FRAMED),
            at(FRAMED), (uint64_t)walk_here, at(FRAMED));
    assert_ok(usp_space_add_perf_map(space, path, &error));
    assert_named(FRAMED, "new name");
    assert_true(walks_through(FRAMED, USP_TRUST_FRAME_POINTER));
    usp_error error;
    assert_int_equal(usp_space_add_jitdump(space, path, &error), USP_ERROR_FORMAT);
    assert_contains(error.message, path);
    close(file);
    unlink(path);
}

TEST(a_jitdump_with_unwinding_info) {
    char path[] = "/tmp/unspool-jitdump-XXXXXX";
    FILE *file = fdopen(mkstemp(path), "w");
    uint8_t table[sizeof eh_frame];
    memcpy(table, eh_frame, sizeof table);
    memcpy(table + 32, &(int32_t){-16 - 32}, 4); /* Here it counts as following the code. */
    fwrite((uint32_t[10]){0x4a695444, 1, 40, 62}, 4, 10, file);
    fwrite((uint64_t[]){4 | (40 + sizeof table) << 32, 1, sizeof table, 0, 0}, 8, 5, file);
    fwrite(table, 1, sizeof table, file);
    fwrite((uint64_t[]){(56 + 7 + sizeof bare) << 32, 2, 0, at(BARE), at(BARE), sizeof bare, 1}, 8,
           7, file);
    fwrite("dumped", 1, 7, file);
    fwrite(bare, 1, sizeof bare, file);
    fclose(file);
    assert_ok(usp_space_add_jitdump(space, path, &error));
    assert_named(BARE, "dumped");
    assert_true(walks_through(BARE, USP_TRUST_CFI));
    unlink(path);
}

struct {
    uint32_t version, action;
    const void *changed, *first;
} __jit_debug_descriptor = {1};

TEST(an_object_registered_for_gdb) {
    static const char names[] = "\0.text\0.eh_frame\0.symtab\0compiled";
    struct object {
        Elf64_Ehdr header;
        Elf64_Shdr sections[5];
        Elf64_Sym symbol;
        char names[sizeof names];
    } object = {{ELFMAG "\2\1\1", ET_REL, EM_X86_64, EV_CURRENT, .e_shoff = sizeof(Elf64_Ehdr),
                 .e_shentsize = sizeof(Elf64_Shdr), .e_shnum = 5, .e_shstrndx = 4},
                {{0},
                 {1, SHT_NOBITS, .sh_addr = at(BARE), .sh_size = sizeof bare},
                 /* As from LLVM: only the table at its loaded address makes sense. */
                 {7, SHT_PROGBITS, .sh_addr = at(TABLE), .sh_size = sizeof eh_frame},
                 {17, SHT_SYMTAB, .sh_offset = offsetof(struct object, symbol), sizeof(Elf64_Sym),
                  4, .sh_entsize = sizeof(Elf64_Sym)},
                 {0, SHT_STRTAB, .sh_offset = offsetof(struct object, names), sizeof names}},
                {25, STT_FUNC, .st_shndx = 1, .st_size = sizeof bare}};
    memcpy(object.names, names, sizeof names);
    uint64_t entry[] = {0, 0, (uintptr_t)&object, sizeof object};
    entry[0] = (uintptr_t)entry; /* A list that loops must end too. */
    __jit_debug_descriptor.first = entry;
    assert_ok(usp_space_add_gdb_jit(space, (uintptr_t)&__jit_debug_descriptor, &error));
    assert_named(BARE, "compiled");
    assert_true(walks_through(BARE, USP_TRUST_CFI));
    forget_code(NULL);
    assert_ok(usp_space_add_gdb_jit(space, 0, &error));
    assert_named(BARE, "compiled");
    __jit_debug_descriptor.first = NULL;
}

int main(void) {
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code == MAP_FAILED || usp_self_init() != USP_OK)
        return 1;
    space = usp_self_space();
    memcpy(code + BARE, bare, sizeof bare);
    memcpy(code + FRAMED, framed, sizeof framed);
    memcpy(code + SWITCHER, switcher, sizeof switcher);
    memcpy(code + TABLE, eh_frame, sizeof eh_frame);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(tables_and_frame_pointers, forget_code),
        cmocka_unit_test_teardown(a_function_table, forget_code),
        cmocka_unit_test_teardown(tables_given_to_libgcc, forget_code),
        cmocka_unit_test_teardown(a_runtime_that_switches_stacks_in_both_directions, forget_code),
        cmocka_unit_test_teardown(a_return_probe_is_an_honest_stop_that_can_be_repaired,
                                  forget_code),
        cmocka_unit_test_teardown(ranges_come_and_go_while_others_walk, forget_code),
        cmocka_unit_test_teardown(a_perf_map_whose_later_lines_win, forget_code),
        cmocka_unit_test_teardown(an_object_registered_for_gdb, forget_code),
        cmocka_unit_test_teardown(a_jitdump_with_unwinding_info, forget_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
