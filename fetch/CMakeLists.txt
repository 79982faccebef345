# libunspool-fetch: downloads for the finder, apart from libunspool so that it needs no libcurl.

add_library(unspool_fetch SHARED fetch.c ima.c libcurl_linked.c)
add_library(unspool_fetch_static STATIC fetch.c ima.c libcurl_linked.c)
add_library(unspool::fetch ALIAS unspool_fetch)
add_library(unspool::fetch_static ALIAS unspool_fetch_static)
target_link_libraries(unspool_fetch PUBLIC unspool PRIVATE unspool_fetch_dependencies)
target_link_libraries(unspool_fetch_static PUBLIC unspool_static PRIVATE unspool_fetch_dependencies)
unspool_strict(unspool_fetch)
unspool_strict(unspool_fetch_static)
set_target_properties(unspool_fetch PROPERTIES OUTPUT_NAME unspool-fetch C_VISIBILITY_PRESET hidden
                      VERSION ${PROJECT_VERSION} SOVERSION 0)
if(NOT WIN32)
  set_target_properties(unspool_fetch_static PROPERTIES OUTPUT_NAME unspool-fetch)
  target_link_options(unspool_fetch_static INTERFACE "LINKER:--exclude-libs,libunspool-fetch.a")
endif()

# The same for the command, which opens the system's libcurl only when it first downloads.
unspool_system_soname(soname ${CURL_LIBRARY})
if(soname)
  add_library(unspool_fetch_for_command STATIC fetch.c ima.c libcurl_opened_linux.c)
  target_compile_definitions(unspool_fetch_for_command PRIVATE USP_LIBCURL_SONAME="${soname}")
  target_include_directories(unspool_fetch_for_command SYSTEM PRIVATE
                             $<TARGET_PROPERTY:unspool_fetch_dependencies,INTERFACE_INCLUDE_DIRECTORIES>)
  target_compile_definitions(unspool_fetch_for_command PRIVATE USP_WITH_OPENSSL=$<BOOL:${UNSPOOL_HAS_OPENSSL}>)
  target_link_libraries(unspool_fetch_for_command PUBLIC unspool_static PRIVATE ${CMAKE_DL_LIBS})
  unspool_strict(unspool_fetch_for_command)
else()
  add_library(unspool_fetch_for_command ALIAS unspool_fetch_static)
endif()
