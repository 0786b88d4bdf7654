# A project of its own, which gets weir as any other would.
cmake_minimum_required(VERSION 3.16)
project(frame C CXX)
set(CMAKE_CXX_STANDARD 20)

set(WEIR_URL "${PROJECT_SOURCE_DIR}/../.." CACHE STRING "Where to clone weir from")
set(BUILD_SHARED_LIBS ON) # the engine and its plugin share one weir
include(FetchContent)
FetchContent_Declare(weir GIT_REPOSITORY "${WEIR_URL}" GIT_TAG main)
FetchContent_MakeAvailable(weir)

find_package(TBB REQUIRED)

function(add_engine name memory)
  add_library(${name}-game MODULE game.cpp)
  target_link_libraries(${name}-game PRIVATE ${memory})
  target_compile_definitions(${name}-game PRIVATE ${ARGN})
  add_executable(${name} frame.cpp)
  target_link_libraries(${name} PRIVATE ${memory} TBB::tbb ${CMAKE_DL_LIBS})
  target_compile_definitions(${name} PRIVATE GAME_PLUGIN="$<TARGET_FILE:${name}-game>" ${ARGN})
  add_dependencies(${name} ${name}-game)
endfunction()

add_engine(frame weir::weir)

# The same source, for comparison. mimalloc takes over its whole process.
find_package(mimalloc QUIET)
if(mimalloc_FOUND)
  add_engine(frame-mimalloc mimalloc ON_MIMALLOC)
  add_custom_target(compare COMMAND frame COMMAND frame-mimalloc USES_TERMINAL)
endif()
