/* cmocka, with the headers that it expects first. */
#ifndef TESTS_SUPPORT_TEST_H
#define TESTS_SUPPORT_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>
#include <unspool/unspool.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

/* Runs a call that takes `&error`, and shows the message if it fails. */
#define assert_ok(call) \
    do { \
        usp_error error = {0}; \
        if ((call) != USP_OK) \
            fail_msg("%s: %s", #call, error.message); \
    } while (0)

#define assert_contains(text, part) \
    do { \
        if (!strstr(text, part)) \
            fail_msg("\"%s\" is not in \"%s\"", part, text); \
    } while (0)

#endif
