# Takes weir in by FetchContent if WEIR is a URL, and otherwise by add_subdirectory(). It enables no
# C of its own, as many C++ projects do not.
cmake_minimum_required(VERSION 3.16)
project(parent CXX)

function(describe_settings out)
  foreach(name CMAKE_CXX_FLAGS CMAKE_EXE_LINKER_FLAGS CMAKE_BUILD_TYPE CMAKE_C_STANDARD
      CMAKE_CXX_STANDARD CMAKE_POSITION_INDEPENDENT_CODE BUILD_SHARED_LIBS)
    string(APPEND text "${name}=${${name}} ")
  endforeach()
  set(${out} "${text}" PARENT_SCOPE)
endfunction()

describe_settings(before)
if(WEIR MATCHES "://")
  include(FetchContent)
  FetchContent_Declare(weir GIT_REPOSITORY ${WEIR} GIT_TAG main)
  FetchContent_MakeAvailable(weir)
  set(WEIR ${weir_SOURCE_DIR})
else()
  add_subdirectory(${WEIR} weir)
endif()
describe_settings(after)
if(NOT before STREQUAL after)
  message(FATAL_ERROR "weir changed\n  ${before}\nto\n  ${after}")
endif()

get_directory_property(targets DIRECTORY ${WEIR} BUILDSYSTEM_TARGETS)
if(NOT targets STREQUAL "weir")
  message(FATAL_ERROR "weir builds ${targets}")
endif()

add_executable(app main.cpp)
target_link_libraries(app PRIVATE weir::weir)
add_executable(alone main.cpp)
set_target_properties(alone PROPERTIES EXCLUDE_FROM_ALL ON)
set_target_properties(app alone PROPERTIES CXX_STANDARD 17)
install(TARGETS app DESTINATION bin)
