add_executable(unspool_demo EXCLUDE_FROM_ALL demo.c)
unspool_strict(unspool_demo)
target_link_libraries(unspool_demo PRIVATE unspool)
