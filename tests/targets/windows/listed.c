/* The lock-free route to generated code, on a list in the layout of ntdll's. */
#include "check.h"

#include "targets/windows/generated.h"

/* Three functions, whose prologues take 16, 32 and 48 bytes. */
static unsigned char region[0x100] = {[0x80] = 1, 4,          1, 0, 4, 0x12, [0x90] = 1, 4, 1, 0, 4,
                                      0x32,       [0xa0] = 1, 4, 1, 0, 4,    0x52};
static RUNTIME_FUNCTION sorted[] = {{0, 0x20, 0x80}, {0x20, 0x40, 0x90}, {0x40, 0x60, 0xa0}};
static RUNTIME_FUNCTION unsorted[] = {{0x40, 0x60, 0xa0}, {0x20, 0x40, 0x90}, {0, 0x20, 0x80}};

static int frame_size(const uint64_t *list, unsigned offset) {
    usp_answer answer;
    usp_query query = {(uintptr_t)region + offset, true};
    return usp_find_generated_rule((uintptr_t)list, query, false, &answer) ? answer.rule.cfa.offset
                                                                           : 0;
}

int main(void) {
    uint64_t base = (uintptr_t)region, list;
    usp_dynamic_table table = {
        .next = (uintptr_t)&list, .start = base, .end = base + 0x70, .base = base, .count = 3};
    usp_dynamic_table callback = table;
    callback.callback = 1;
    callback.next = (uintptr_t)&table;
    list = (uintptr_t)&callback;
    for (; table.type < 2; table.type++) {
        table.entries = (uintptr_t)(table.type ? unsorted : sorted);
        CHECK(frame_size(&list, 0x10) == 24 && frame_size(&list, 0x30) == 40);
        CHECK(frame_size(&list, 0x50) == 56 && frame_size(&list, 0x68) == 0);
    }
    callback.next = (uintptr_t)&callback;
    CHECK(frame_size(&list, 0x10) == 0);
    callback.next = 16;
    CHECK(frame_size(&list, 0x10) == 0);
    return 0;
}
