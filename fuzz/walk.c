/* Walks over arbitrary registers, stacks and .eh_frame programs.
 *
 * The input is a byte for the CPU and flags, then a program for each of a few functions, then a
 * byte for each register and stack word. Those bytes expand to the kinds of value that lead
 * somewhere: return addresses, stack addresses and small numbers. */
#include "harness.h"

enum {
    FUNCTIONS = 8,
    PROGRAM = 15,
    FUNCTION_SIZE = 16,
    CODE = 0x10000,
    STACK = 0x70000,
    WORDS = 256
};
enum { CIE_SIZE = 24, FDE_SIZE = 17 + PROGRAM, REGISTERS = 34 };

static uint8_t table[CIE_SIZE + FUNCTIONS * FDE_SIZE];

static size_t read_table(void *context, uint64_t address, void *buffer, size_t size) {
    (void)context;
    size = address == 1 && size <= sizeof table ? size : 0;
    memcpy(buffer, table, size);
    return size;
}

static void write_table(usp_cpu cpu, const uint8_t *programs) {
    static const char cies[][CIE_SIZE + 1] = {
        [USP_CPU_X86] = "\x14\0\0\0\0\0\0\0\1zR\0\1\x7c\x08\1\3\x0c\4\4\x88\1",
        [USP_CPU_X86_64] = "\x14\0\0\0\0\0\0\0\1zR\0\1\x78\x10\1\3\x0c\7\x08\x90\1",
        [USP_CPU_ARM64] = "\x14\0\0\0\0\0\0\0\1zR\0\4\x78\x1e\1\3\x0c\x1f\x10\x9e\1",
    };
    memcpy(table, cies[cpu], CIE_SIZE);
    for (uint32_t i = 0, at = CIE_SIZE; i < FUNCTIONS; i++, at += FDE_SIZE) {
        uint32_t head[] = {FDE_SIZE - 4, at + 4, CODE + i * FUNCTION_SIZE, FUNCTION_SIZE};
        memcpy(table + at, head, sizeof head);
        memcpy(table + at + sizeof head + 1, programs + i * PROGRAM, PROGRAM);
    }
}

static uint64_t expand(uint8_t byte) {
    if (byte < 96)
        return CODE + 4 * (byte % 48U);
    return byte < 224 ? STACK + 8 * (byte - 96U) : byte == 255 ? UINT64_MAX : byte - 224U;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    uint8_t input[1 + FUNCTIONS * PROGRAM + REGISTERS + WORDS] = {0};
    memcpy(input, bytes, size < sizeof input ? size : sizeof input);
    usp_cpu cpu = input[0] % 3U + 1;
    const uint8_t *values = input + 1 + FUNCTIONS * PROGRAM;
    write_table(cpu, input + 1);
    usp_space *space;
    usp_space_options described = {sizeof described, cpu, .cache_bytes = 1, .read = read_table};
    usp_runtime_code tables = {
        sizeof tables, USP_RUNTIME_EH_FRAME, CODE, FUNCTIONS * FUNCTION_SIZE, "", 1, sizeof table};
    usp_runtime_code chained = {sizeof chained, USP_RUNTIME_FRAME_POINTER, CODE + tables.length,
                                2 * FUNCTION_SIZE};
    REQUIRE(usp_space_create(&described, &space, NULL) == USP_OK &&
            usp_space_add_runtime_code(space, &tables, NULL) == USP_OK &&
            usp_space_add_runtime_code(space, &chained, NULL) == USP_OK);

    size_t word = cpu == USP_CPU_X86 ? 4 : 8;
    uint8_t *stack = malloc(WORDS * word); /* Of the exact size, so that a stray read is caught. */
    for (size_t i = 0; i < WORDS; i++)
        memcpy(stack + i * word, &(uint64_t){expand(values[REGISTERS + i])}, word);
    usp_registers registers;
    usp_registers_init(&registers, cpu);
    for (uint32_t i = 0; i < REGISTERS; i++)
        usp_registers_set(&registers, i, expand(values[i]));
    usp_registers_set_frame(&registers, expand(values[0]), STACK + 8 * (values[1] % 4U),
                            expand(values[2]));
    uint32_t flags = input[0] / 3U & (USP_WALK_MAY_BLOCK | USP_WALK_NO_SCAN |
                                      USP_WALK_NO_FRAME_POINTERS | USP_WALK_WHOLE_STACK);
    walk_every_way(space, &registers,
                   (usp_walk_options){sizeof(usp_walk_options), flags, stack, STACK, WORDS * word});
    free(stack);
    usp_space_destroy(space);
    return 0;
}
