unspool_script_test(process test_process.py)
unspool_script_test(core test_core.py)
unspool_script_test(self self/test_self.py)
# Its programs replace malloc, as the sanitizers do.
set_tests_properties(self PROPERTIES LABELS unsanitized)

unspool_test_program(startup startup.c)
add_dependencies(startup unspool)
add_test(NAME self_startup COMMAND startup $<TARGET_FILE:unspool>)
# Preloaded, it brings a tree of libraries that the program does not name.
add_test(NAME self_startup_preloaded COMMAND startup $<TARGET_FILE:traced>)
set_tests_properties(self_startup_preloaded PROPERTIES LABELS unsanitized
                     ENVIRONMENT LD_PRELOAD=$<TARGET_FILE:unspool>)

unspool_test_program(neighbour neighbour.c)
add_test(NAME self_neighbour COMMAND neighbour)
set_tests_properties(self_neighbour PROPERTIES LABELS unsanitized)

unspool_script_test(identity test_identity.py)
set_tests_properties(identity PROPERTIES LABELS unsanitized)
unspool_script_test(linking test_linking.py)
set_tests_properties(linking PROPERTIES LABELS unsanitized)
unspool_script_test(hazards test_hazards.py)
set_tests_properties(hazards PROPERTIES LABELS unsanitized)
