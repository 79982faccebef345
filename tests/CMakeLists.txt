# tests/ mirrors src/. Each folder with a CMakeLists.txt adds its own tests.

find_library(CMOCKA_LIBRARY cmocka REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/bin")
set(CMAKE_C_EXTENSIONS ON)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

# A program for tests. It links the archive, so it may include private headers.
function(unspool_test_program name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE unspool_static unspool_dependencies)
endfunction()

# A program that exits with 77 or skips a case shows as skipped, or with UNSPOOL_NO_SKIPS as failed.
function(unspool_may_skip name)
  if("$ENV{UNSPOOL_NO_SKIPS}" STREQUAL "")
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
  else()
    set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION " SKIPPED ")
  endif()
endfunction()

# unspool_test(name source... [LIBRARIES ...] [ARGUMENTS ...]): a cmocka program.
function(unspool_test name)
  cmake_parse_arguments(arg "" "" "LIBRARIES;ARGUMENTS" ${ARGN})
  unspool_test_program(${name} ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${CMOCKA_LIBRARY} ${arg_LIBRARIES})
  add_test(NAME ${name} COMMAND ${name} ${arg_ARGUMENTS})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
  unspool_may_skip(${name})
endfunction()

# unspool_script_test(name file): a pytest module that drives compilers, peers and the command.
# tests/conftest.py has its fixtures.
function(unspool_script_test name file)
  add_test(NAME ${name} COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -rs -p no:cacheprovider
           ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600
                       SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped(, [0-9]+ deselected)? in "
                       ENVIRONMENT "UNSPOOL_BUILD=${PROJECT_BINARY_DIR}")
endfunction()

file(GLOB_RECURSE lists CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CMakeLists.txt)
list(REMOVE_ITEM lists CMakeLists.txt)
foreach(list IN LISTS lists)
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
