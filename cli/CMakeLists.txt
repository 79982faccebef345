unspool_sources(sources .)
add_executable(unspool_cli ${sources})
unspool_strict(unspool_cli)
# The archive, so that the command runs from wherever it is copied. It sees public headers only.
target_link_libraries(unspool_cli PRIVATE unspool_static)
set_target_properties(unspool_cli PROPERTIES OUTPUT_NAME unspool)
