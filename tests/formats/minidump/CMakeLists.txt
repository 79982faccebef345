unspool_test(context_test context_test.c)
