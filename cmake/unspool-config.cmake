# Defines unspool::unspool and unspool::static, and with libcurl, unspool::fetch and
# unspool::fetch_static.
include(CMakeFindDependencyMacro)
if(NOT WIN32)
  find_dependency(Threads)
endif()
include("${CMAKE_CURRENT_LIST_DIR}/unspool-targets.cmake")
