unspool_script_test(macho_images test_macho.py)
# It loads the library into Python, where the sanitizers have no runtime.
set_tests_properties(macho_images PROPERTIES LABELS unsanitized)
