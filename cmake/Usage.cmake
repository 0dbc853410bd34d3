# What linking to foveal::foveal brings. Shared by the build and by the installed package, so that
# the instruction set and OpenMP are those of the machine that compiles the kernels.

option(FOVEAL_NATIVE "Compile for this machine's whole instruction set" ON)
option(FOVEAL_OPENMP "Use OpenMP threads" ON)

include(CheckCXXCompilerFlag)

function(foveal_set_usage target include)
  target_compile_features(${target} INTERFACE cxx_std_20)
  target_include_directories(${target} INTERFACE "${include}")
  foreach(library IN LISTS FOVEAL_HEADER_LIBRARIES)
    target_include_directories(${target} SYSTEM INTERFACE ${FOVEAL_${library}_INCLUDE})
  endforeach()
  set_target_properties(${target} PROPERTIES FOVEAL_INCLUDE "${include}"
                                             FOVEAL_DLPACK_INCLUDE "${FOVEAL_dlpack_INCLUDE}")

  # An architecture that the user has chosen stands.
  if(FOVEAL_NATIVE AND NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_CXX_FLAGS MATCHES "-m(arch|cpu)=")
    check_cxx_compiler_flag(-march=native FOVEAL_HAS_MARCH_NATIVE)
    if(FOVEAL_HAS_MARCH_NATIVE)
      set(unchosen $<NOT:$<BOOL:$<TARGET_PROPERTY:FOVEAL_OWN_ARCHITECTURE>>>)
      target_compile_options(${target} INTERFACE
                             $<$<AND:$<COMPILE_LANGUAGE:CXX>,${unchosen}>:-march=native>)
    endif()
  endif()

  if(FOVEAL_OPENMP)
    find_package(OpenMP QUIET COMPONENTS CXX)
    if(OpenMP_CXX_FOUND)
      target_link_libraries(${target} INTERFACE OpenMP::OpenMP_CXX)
    else()
      message(WARNING "Foveal: no OpenMP, so calls run on one thread unless given an executor")
    endif()
  endif()

  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES AND NOT CMAKE_CXX_FLAGS MATCHES "-O")
    message(WARNING "Foveal: no build type, so kernels are not optimised; "
                    "configure with -DCMAKE_BUILD_TYPE=Release")
  endif()
endfunction()
