# Builds the library alone, as weir::weir, for FetchContent and add_subdirectory(). It is static
# unless BUILD_SHARED_LIBS is on. Meson builds and installs everything else.
cmake_minimum_required(VERSION 3.16...3.31)

file(STRINGS include/weir/weir.h version REGEX "^#define WEIR_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(weir VERSION ${version} LANGUAGES C)
set(soversion ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

if(WEIR_PORT)
  set(port ${WEIR_PORT})
elseif(CMAKE_SYSTEM_NAME MATCHES "^(Linux|Windows|FreeBSD)$")
  string(TOLOWER ${CMAKE_SYSTEM_NAME} port)
else()
  set(port posix)
endif()

add_library(weir)
add_library(weir::weir ALIAS weir)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/sources.txt include/weir/weir.h)
file(STRINGS src/sources.txt lines REGEX "^[^#]")
set(port_is_known FALSE)
foreach(line IN LISTS lines)
  string(REPLACE " " ";" ports "${line}")
  list(POP_FRONT ports source)
  if(port IN_LIST ports)
    set(port_is_known TRUE)
  elseif(ports)
    continue()
  endif()
  target_sources(weir PRIVATE src/${source})
endforeach()
if(NOT port_is_known)
  message(FATAL_ERROR "WEIR_PORT is \"${port}\", but src/sources.txt names no such port")
endif()

set_target_properties(weir PROPERTIES
  C_STANDARD 11
  C_STANDARD_REQUIRED ON
  C_VISIBILITY_PRESET hidden
  POSITION_INDEPENDENT_CODE ON
  VERSION ${PROJECT_VERSION}
  SOVERSION ${soversion})
target_include_directories(weir PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_definitions(weir PRIVATE _GNU_SOURCE)
if(NOT BUILD_SHARED_LIBS)
  target_compile_definitions(weir PRIVATE WEIR_BUILDING_STATIC)
endif()

if(WIN32)
  target_link_libraries(weir PUBLIC ws2_32)
  set_target_properties(weir PROPERTIES DEFINE_SYMBOL WEIR_BUILDING_DLL
    RUNTIME_OUTPUT_NAME weir-${soversion})
else()
  find_package(Threads REQUIRED)
  target_link_libraries(weir PUBLIC Threads::Threads)
endif()
if(CMAKE_C_COMPILER_ID STREQUAL "MSVC")
  target_compile_options(weir PRIVATE /experimental:c11atomics)
endif()

# src/meson.build gives the reasons for these flags.
include(CheckCCompilerFlag)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  check_c_compiler_flag(-mtls-dialect=gnu2 WEIR_HAS_TLS_DESCRIPTORS)
endif()
if(WEIR_HAS_TLS_DESCRIPTORS)
  target_compile_options(weir PRIVATE -mtls-dialect=gnu2)
endif()
if(BUILD_SHARED_LIBS AND CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
  target_link_options(weir PRIVATE LINKER:-z,nodelete LINKER:--exclude-libs=ALL)
endif()
