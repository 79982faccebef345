# What `cmake --install` and `cpack` deliver.

include(CMakePackageConfigHelpers)

set(libraries unspool unspool_static unspool_dependencies)
set_target_properties(unspool_static PROPERTIES EXPORT_NAME static)
set_target_properties(unspool_dependencies PROPERTIES EXPORT_NAME dependencies)
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/unspool/*.h)
if(UNSPOOL_HAS_CURL)
  list(APPEND libraries unspool_fetch unspool_fetch_static unspool_fetch_dependencies)
  set_target_properties(unspool_fetch PROPERTIES EXPORT_NAME fetch INSTALL_RPATH $ORIGIN)
  set_target_properties(unspool_fetch_static PROPERTIES EXPORT_NAME fetch_static)
  set_target_properties(unspool_fetch_dependencies PROPERTIES EXPORT_NAME fetch_dependencies)
else()
  list(FILTER headers EXCLUDE REGEX "/fetch\\.h$")
endif()

install(TARGETS ${libraries} EXPORT unspool INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS unspool_cli)
install(FILES ${headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/unspool)
install(FILES docs/unspool.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES LICENSE NOTICE TYPE DOC)

# find_package(unspool)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/unspool)
install(EXPORT unspool NAMESPACE unspool:: FILE unspool-targets.cmake DESTINATION ${config_folder})
write_basic_package_version_file(unspool-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/unspool-config.cmake ${PROJECT_BINARY_DIR}/unspool-config-version.cmake
        DESTINATION ${config_folder})

# pkg-config

# The linker flags for the libraries in the interface target `dependencies`.
function(unspool_link_flags result dependencies)
  get_target_property(libraries ${dependencies} INTERFACE_LINK_LIBRARIES)
  list(REVERSE libraries) # Later ones need earlier ones, as libdwarf does zlib.
  set(flags "")
  foreach(library IN LISTS libraries)
    if(library STREQUAL Threads::Threads)
      list(APPEND flags -pthread)
    elseif(library MATCHES "^(.*)/lib([^/]+)\\.(so|dll\\.a)$")
      if(NOT CMAKE_MATCH_1 IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
        list(APPEND flags -L${CMAKE_MATCH_1})
      endif()
      list(APPEND flags -l${CMAKE_MATCH_2})
    elseif(IS_ABSOLUTE "${library}")
      list(APPEND flags ${library})
    elseif(library)
      list(APPEND flags -l${library})
    endif()
  endforeach()
  list(JOIN flags " " flags)
  set(${result} "${flags}" PARENT_SCOPE)
endfunction()

function(unspool_install_pkg_config name description requires dependencies)
  unspool_link_flags(private_libraries ${dependencies})
  if(NOT WIN32)
    string(APPEND private_libraries " -Wl,--exclude-libs,lib${name}.a")
  endif()
  # Paths are relative to the file, so that --prefix works and the tree can be moved.
  file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/unspool.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

unspool_install_pkg_config(unspool "${PROJECT_DESCRIPTION}" "" unspool_dependencies)
if(UNSPOOL_HAS_CURL)
  unspool_install_pkg_config(unspool-fetch "Downloads from symbol servers, for unspool" unspool
                             unspool_fetch_dependencies)
endif()

# cpack

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  if(WIN32)
    set(CPACK_GENERATOR ZIP)
  else()
    set(CPACK_GENERATOR DEB)
  endif()
  set(CPACK_PACKAGE_CONTACT "The unspool contributors")
  set(CPACK_PACKAGE_DESCRIPTION
      "The library, its headers, and a command that walks minidumps, cores and live processes.")
  set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  # These are only opened, on first use, which dpkg-shlibdeps does not see.
  set(opened)
  if(UNSPOOL_HAS_LIBARCHIVE)
    list(APPEND opened "libarchive13 | libarchive13t64")
  endif()
  if(UNSPOOL_HAS_JSON_C)
    list(APPEND opened libjson-c5)
  endif()
  list(JOIN opened ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
  include(CPack)
endif()
