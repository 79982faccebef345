# The extension module of the Python package, and what a wheel holds besides Python files.

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/unspool/*.h)
set(roots unspool.h)
set(engine unspool_static)
if(UNSPOOL_HAS_CURL)
  list(APPEND roots fetch.h)
  set(engine unspool_fetch_static)
endif()
add_custom_command(OUTPUT _engine.c DEPENDS generate.py frames.h ${headers} VERBATIM
                   COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/generate.py _engine.c
                           ${PROJECT_SOURCE_DIR}/include/unspool ${roots})

Python_add_library(unspool_python MODULE ${CMAKE_CURRENT_BINARY_DIR}/_engine.c frames.c)
target_include_directories(unspool_python PRIVATE .)
set_source_files_properties(frames.c PROPERTIES
                            COMPILE_OPTIONS $<$<NOT:$<BOOL:${MSVC}>>:-fvisibility=hidden>)
target_link_libraries(unspool_python PRIVATE ${engine})
set_target_properties(unspool_python PROPERTIES OUTPUT_NAME _engine)
if(NOT WIN32)
  set_target_properties(unspool_python PROPERTIES SUFFIX .abi3.so)
  # The process may hold another libunspool, which must not be mixed with this one.
  target_link_options(unspool_python PRIVATE "LINKER:--exclude-libs,ALL,--gc-sections")
endif()

if(SKBUILD)
  install(TARGETS unspool_python LIBRARY DESTINATION unspool COMPONENT python)
  install(TARGETS unspool_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
  install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND [[${Python_EXECUTABLE}]]
                                [[${CMAKE_CURRENT_SOURCE_DIR}/collect_notices.py]]
                                [[$<TARGET_FILE:unspool_python>]]
                                [[${SKBUILD_METADATA_DIR}/licenses/libraries]])" COMPONENT python)
endif()
