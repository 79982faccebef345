/* Windows' CONTEXT, with the offsets that winnt.h gives its fields. */
#include "support/test.h"

#include "base/bytes.h"

#include <unspool/windows.h>

TEST(registers_go_in_and_come_out) {
    const struct {
        usp_cpu cpu;
        size_t flags, pc, sp, fp;
    } layouts[] = {{USP_CPU_X86, 0, 0xb8, 0xc4, 0xb4},
                   {USP_CPU_X86_64, 0x30, 0xf8, 0x98, 0xa0},
                   {USP_CPU_ARM64, 0, 0x108, 0x100, 0xf0}};
    for (size_t i = 0; i < USP_COUNT(layouts); i++) {
        uint8_t context[1232] = {0};
        usp_registers given, taken;
        usp_registers_init(&given, layouts[i].cpu);
        usp_registers_set_frame(&given, 0x1111, 0x2222, 0x3333);
        assert_int_equal(usp_registers_to_windows_context(&given, context, sizeof context), USP_OK);
        assert_int_equal(usp_load32(context + layouts[i].pc), 0x1111);
        assert_int_equal(usp_load32(context + layouts[i].sp), 0x2222);
        assert_int_equal(usp_load32(context + layouts[i].fp), 0x3333);

        usp_registers_from_windows_context(given.cpu, context, sizeof context, &taken);
        assert_int_equal(taken.known, 0);
        context[layouts[i].flags] = 3; /* CONTEXT_CONTROL and CONTEXT_INTEGER */
        usp_registers_from_windows_context(given.cpu, context, sizeof context, &taken);
        assert_int_equal(taken.known & given.known, given.known);
        for (uint64_t left = given.known; left; left &= left - 1)
            assert_int_equal(taken.value[usp_lowest_bit(left)], given.value[usp_lowest_bit(left)]);

        assert_int_equal(usp_registers_to_windows_context(&given, context, 100),
                         USP_ERROR_ARGUMENT);
        assert_int_equal(usp_registers_from_windows_context(given.cpu, context, 100, &taken),
                         USP_ERROR_ARGUMENT);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(registers_go_in_and_come_out)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
