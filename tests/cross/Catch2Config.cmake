# Debian has no Catch2 3 to cross-compile against. The suites also fit its Catch2 2, a single header.
set(folder "${CMAKE_BINARY_DIR}/catch2_as_3")
foreach(header IN ITEMS catch_test_macros catch_template_test_macros generators/catch_generators
                        generators/catch_generators_range matchers/catch_matchers_string)
  file(CONFIGURE OUTPUT "${folder}/catch2/${header}.hpp"
       CONTENT "#include <catch2/catch.hpp>\n#define ContainsSubstring Contains\n")
endforeach()
file(CONFIGURE OUTPUT "${folder}/main.cpp" CONTENT "#define CATCH_CONFIG_MAIN\n#include <catch2/catch.hpp>\n")

add_library(catch2_as_3 STATIC "${folder}/main.cpp")
target_include_directories(catch2_as_3 PUBLIC "${folder}")
target_compile_features(catch2_as_3 PUBLIC cxx_std_20)
target_compile_options(catch2_as_3 PRIVATE -O0)
add_library(Catch2::Catch2WithMain ALIAS catch2_as_3)
