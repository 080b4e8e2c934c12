# Builds the C library with cargo, and installs it with its header and package files:
#
#   cmake -DPREFIX=/usr/local -P crates/capi/install.cmake
#
# The installed tree holds no absolute path, so it can be moved.

cmake_minimum_required(VERSION 3.19)

if(NOT PREFIX)
  message(FATAL_ERROR "Say where to install, before -P: cmake -DPREFIX=/usr/local -P ${CMAKE_CURRENT_LIST_FILE}")
endif()
get_filename_component(PREFIX "${PREFIX}" ABSOLUTE)
set(here "${CMAKE_CURRENT_LIST_DIR}")

execute_process(
  COMMAND cargo rustc --release --locked --color never --package narrowcast-capi -- --print native-static-libs
  WORKING_DIRECTORY "${here}" ERROR_VARIABLE build_log ECHO_ERROR_VARIABLE COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCH "native-static-libs: ([^\r\n]*)" _ "${build_log}")
set(SYSTEM_LIBRARIES "${CMAKE_MATCH_1}")

execute_process(
  COMMAND cargo metadata --no-deps --format-version 1
  WORKING_DIRECTORY "${here}" OUTPUT_VARIABLE metadata COMMAND_ERROR_IS_FATAL ANY)
string(JSON target_directory GET "${metadata}" target_directory)
set(built "${target_directory}/release")
file(STRINGS "${here}/../../Cargo.toml" VERSION REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" VERSION "${VERSION}")

if(CMAKE_HOST_WIN32)
  set(STATIC lib/narrowcast.lib)
  set(SHARED bin/narrowcast.dll)
  file(INSTALL "${built}/narrowcast.lib" "${built}/narrowcast.dll.lib" DESTINATION "${PREFIX}/lib")
  file(INSTALL "${built}/narrowcast.dll" DESTINATION "${PREFIX}/bin")
elseif(CMAKE_HOST_APPLE)
  set(STATIC lib/libnarrowcast.a)
  set(SHARED lib/libnarrowcast.dylib)
  file(INSTALL "${built}/libnarrowcast.a" "${built}/libnarrowcast.dylib" DESTINATION "${PREFIX}/lib")
else()
  set(STATIC lib/libnarrowcast.a)
  set(SHARED lib/libnarrowcast.so.0)
  file(INSTALL "${built}/libnarrowcast.a" DESTINATION "${PREFIX}/lib")
  file(INSTALL "${built}/libnarrowcast.so" DESTINATION "${PREFIX}/lib" RENAME libnarrowcast.so.0)
  file(CREATE_LINK libnarrowcast.so.0 "${PREFIX}/lib/libnarrowcast.so" SYMBOLIC)
endif()

file(INSTALL "${here}/include/narrowcast.h" DESTINATION "${PREFIX}/include")
configure_file("${here}/packaging/narrowcast.pc.in" "${PREFIX}/lib/pkgconfig/narrowcast.pc" @ONLY)
foreach(name narrowcast-config.cmake narrowcast-config-version.cmake)
  configure_file("${here}/packaging/${name}.in" "${PREFIX}/lib/cmake/narrowcast/${name}" @ONLY)
endforeach()
