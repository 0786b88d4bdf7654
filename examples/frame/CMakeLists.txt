# A project of its own, which gets weir as any other would.
cmake_minimum_required(VERSION 3.16)
project(frame C CXX)
set(CMAKE_CXX_STANDARD 20)

set(WEIR_URL "${PROJECT_SOURCE_DIR}/../.." CACHE STRING "Where to clone weir from")
include(FetchContent)
FetchContent_Declare(weir GIT_REPOSITORY "${WEIR_URL}" GIT_TAG main)
FetchContent_MakeAvailable(weir)

find_package(TBB REQUIRED)
add_executable(frame frame.cpp)
target_link_libraries(frame PRIVATE weir::weir TBB::tbb)

# The same source, for comparison. mimalloc takes over its whole process.
find_package(mimalloc QUIET)
if(mimalloc_FOUND)
  add_executable(frame-mimalloc frame.cpp)
  target_compile_definitions(frame-mimalloc PRIVATE ON_MIMALLOC)
  target_link_libraries(frame-mimalloc PRIVATE mimalloc TBB::tbb)
  add_custom_target(compare COMMAND frame COMMAND frame-mimalloc USES_TERMINAL)
endif()
