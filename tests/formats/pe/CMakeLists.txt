unspool_test(pdata_test pdata_test.c)
unspool_script_test(pe_images test_images.py)

add_executable(image_facts image_facts.c)
target_include_directories(image_facts PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(image_facts PRIVATE unspool_static unspool_dependencies)
# It loads the library into Python, where the sanitizers have no runtime.
set_tests_properties(pe_images PROPERTIES LABELS unsanitized)
