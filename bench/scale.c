/* The cost of a frame as modules and distinct return addresses grow, on made-up JIT code. */
#include "measure.h"

#include <stdio.h>
#include <string.h>
#include <unspool/unspool.h>

enum { BASE = 0x10000000, CALL_SPACING = 24, DEPTH = 64, STACKS = 32768 };

static uint8_t table[48];
static uint64_t stacks[STACKS][2 * DEPTH];

static size_t read_table(void *context, uint64_t address, void *buffer, size_t size) {
    (void)context;
    size = address == 1 && size <= sizeof table ? size : 0;
    memcpy(buffer, table, size);
    return size;
}

/* Each range is one function with a frame of 16 bytes. */
static usp_space *make_space(uint32_t ranges, uint32_t range_size, uint32_t cache_bytes) {
    static const char cie[] = "\x12\0\0\0\0\0\0\0\1zR\0\1\x78\x10\1\3\x0c\7\x10\x90\1";
    usp_space *space;
    usp_space_options options = {.size = sizeof options,
                                 .cpu = USP_CPU_X86_64,
                                 .cache_bytes = cache_bytes,
                                 .read = read_table};
    require(usp_space_create(&options, &space, NULL) == USP_OK, "there is memory");
    memcpy(table, cie, sizeof cie - 1);
    for (uint32_t i = 0; i < ranges; i++) {
        uint32_t fde[] = {13, sizeof cie + 3, BASE + i * range_size, range_size};
        memcpy(table + sizeof cie - 1, fde, sizeof fde);
        usp_runtime_code code = {sizeof code, USP_RUNTIME_EH_FRAME, fde[2],
                                 range_size,  .table = 1,           .table_size = sizeof table};
        require(usp_space_add_runtime_code(space, &code, NULL) == USP_OK, "a range can be added");
    }
    return space;
}

static void measure(series *result, uint32_t ranges, uint32_t addresses, uint32_t cache_bytes) {
    usp_space *space = make_space(ranges, addresses / ranges * CALL_SPACING, cache_bytes);
    uint64_t seed = 1, pcs[DEPTH];
    for (size_t i = 0; i < (size_t)STACKS * DEPTH; i++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        stacks[i / DEPTH][i % DEPTH * 2 + 1] = BASE + (seed >> 33) % addresses * CALL_SPACING + 5;
    }
    usp_registers registers;
    usp_registers_init(&registers, USP_CPU_X86_64);
    usp_registers_set_frame(&registers, BASE, 0x1000, 0);
    for (int round = -1; round < ROUNDS; round++) {
        double start = now_ns();
        for (size_t i = 0; i < STACKS; i++) {
            usp_walk_options options = {sizeof options, .stack = stacks[i], .stack_address = 0x1000,
                                        .stack_size = sizeof stacks[i]};
            require(usp_walk(space, &registers, &options, pcs, DEPTH, NULL) == DEPTH &&
                        pcs[DEPTH - 1] == stacks[i][2 * DEPTH - 3],
                    "the stack is whole");
        }
        result->times[round < 0 ? 0 : round] = (now_ns() - start) / (STACKS * DEPTH);
    }
    usp_space_destroy(space);
}

int main(void) {
    series results[] = {
        {.name = "50 ranges, 10,000 addresses"},
        {.name = "5,000 ranges, 10,000 addresses"},
        {.name = "100,000 ranges, 1,000,000"},
        {.name = "100,000 ranges, 1,000,000, 1 MiB"},
    };
    measure(&results[0], 50, 10000, 0);
    measure(&results[1], 5000, 10000, 0);
    measure(&results[2], 100000, 1000000, 0);
    measure(&results[3], 100000, 1000000, 1 << 20);
    print_results("Return addresses drawn at random, by ranges, addresses and cache", "ns a frame",
                  results, 4);
    return 0;
}
