cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(FOVEAL_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(foveal GIT_REPOSITORY "${FOVEAL_GIT_URL}" GIT_TAG "${FOVEAL_GIT_TAG}")
  FetchContent_MakeAvailable(foveal)
else()
  find_package(foveal 0.1 REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE foveal::foveal)
