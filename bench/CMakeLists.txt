find_package(OpenMP REQUIRED COMPONENTS CXX)

add_library(foveal_bench MODULE variants.cpp limits.cpp)
target_link_libraries(foveal_bench PRIVATE foveal::foveal foveal_warnings)

add_executable(one_variant one_variant.cpp)
target_link_libraries(one_variant PRIVATE foveal::foveal)
