unspool_test(breakpad_test breakpad_test.c)
