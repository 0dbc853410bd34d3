cmake_minimum_required(VERSION 3.25)
project(foveal VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "A functional language for attention, fused at compile time")

option(FOVEAL_BUILD_TESTS "Build the tests" OFF)
option(FOVEAL_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(FOVEAL_BUILD_BENCH "Build the library that bench/ loads" OFF)
option(FOVEAL_BUILD_PYTHON "Build the Python package's extension" OFF)
option(FOVEAL_INSTALL "Add install rules" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(cmake/FindHeaders.cmake)
include(cmake/Kernel.cmake)
include(cmake/Obtain.cmake)
include(cmake/Usage.cmake)

foveal_obtain_dependencies()

add_library(foveal INTERFACE)
add_library(foveal::foveal ALIAS foveal)
foveal_set_usage(foveal "${PROJECT_SOURCE_DIR}/include")

if(FOVEAL_INSTALL)
  include(cmake/Install.cmake)
endif()

add_library(foveal_warnings INTERFACE)
target_compile_options(foveal_warnings INTERFACE -Wall -Wextra -Wpedantic -Wshadow)
set(CMAKE_CXX_EXTENSIONS OFF)

if(FOVEAL_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(FOVEAL_BUILD_BENCH)
  add_subdirectory(bench)
endif()
if(FOVEAL_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(FOVEAL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
