unspool_script_test(command test_command.py)
unspool_script_test(skips test_skips.py)
set_tests_properties(skips PROPERTIES LABELS unsanitized)
unspool_script_test(pasted_text test_pasted.py)
