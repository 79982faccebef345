unspool_test(dwarf_records records_test.c)
unspool_script_test(dwarf_cfi test_cfi.py)

# The oracle speaks the interface of Debian's libdwarf, which has dwarf_init.
find_path(ORACLE_INCLUDE_DIR libdwarf.h PATHS /usr/include/libdwarf NO_DEFAULT_PATH)
if(ORACLE_INCLUDE_DIR AND UNSPOOL_WITH_LIBDWARF)
  file(STRINGS ${ORACLE_INCLUDE_DIR}/libdwarf.h has_old_interface REGEX "int dwarf_init\\(")
endif()
if(has_old_interface AND LIBDWARF_INCLUDE_DIR MATCHES "^/usr/include")
  unspool_test_program(cfi_oracle oracle.c)
  target_include_directories(cfi_oracle SYSTEM PRIVATE ${ORACLE_INCLUDE_DIR})
endif()
