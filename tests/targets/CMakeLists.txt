unspool_script_test(process test_process.py)
unspool_script_test(core test_core.py)
unspool_script_test(self self/test_self.py)
# Its programs replace malloc, as the sanitizers do.
set_tests_properties(self PROPERTIES LABELS unsanitized)
