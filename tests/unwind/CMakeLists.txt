unspool_test(walk walk_test.c)
unspool_test_program(single_step single_step.c)
unspool_script_test(single_step test_single_step.py)
set_tests_properties(single_step PROPERTIES LABELS unsanitized)
