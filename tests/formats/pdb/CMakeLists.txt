unspool_test(codeview_test codeview_test.c)
