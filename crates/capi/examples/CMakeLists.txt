cmake_minimum_required(VERSION 3.19)
project(narrowcast_examples C CXX)

find_package(narrowcast 0.1 REQUIRED)
find_package(Threads REQUIRED)

add_executable(quick_start quick_start.c)
set_target_properties(quick_start PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(quick_start PRIVATE narrowcast::narrowcast)

add_executable(runtime runtime.cpp)
set_target_properties(runtime PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
target_link_libraries(runtime PRIVATE narrowcast::static Threads::Threads)
