# A user's project, which finds an installed weir and takes its DLL along.
cmake_minimum_required(VERSION 3.21)
project(app C)

find_package(weir 0.2 REQUIRED)
add_executable(sockets sockets.c)
target_link_libraries(sockets PRIVATE weir::weir)
add_custom_command(TARGET sockets POST_BUILD COMMAND_EXPAND_LISTS
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_RUNTIME_DLLS:sockets> $<TARGET_FILE_DIR:sockets>)
