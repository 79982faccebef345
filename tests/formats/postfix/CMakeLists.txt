unspool_test(fpo_test fpo_test.c)
