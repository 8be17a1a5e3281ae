# Gives dyn's targets to FetchContent and add_subdirectory. dyn's own build, and its installation, use Meson.
cmake_minimum_required(VERSION 3.16)
project(dyn LANGUAGES CXX)

set(dyn_include_dir "${CMAKE_CURRENT_LIST_DIR}/include")
include(packaging/dynTarget.cmake)
if(dyn_NOT_FOUND_MESSAGE)
  message(FATAL_ERROR "${dyn_NOT_FOUND_MESSAGE}")
endif()
