# libunspool-fetch: downloads for the finder, apart from libunspool so that it needs no libcurl.

add_library(unspool_fetch SHARED fetch.c)
add_library(unspool_fetch_static STATIC fetch.c)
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
