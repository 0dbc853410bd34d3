# Obtains each dependency from the first source that has it: what is installed, conda-forge (for a
# top-level build with micromamba, mamba or conda on PATH), or its pinned release.

include(FetchContent)

set(FOVEAL_CONDA_PREFIX "${PROJECT_BINARY_DIR}/deps" CACHE PATH
    "Where dependencies from conda-forge are installed")

# conda-forge's xtensor 0.27 resolves only with xsimd 13.2.
set(foveal_xsimd_conda xsimd=13.2)
set(foveal_xtensor_conda xtensor=0.27.1)
set(foveal_xtl_conda xtl=0.8)
set(foveal_hana_conda libboost-headers)
set(foveal_dlpack_conda dlpack=1.3)
set(foveal_Catch2_conda catch2=3)

# Sets FOVEAL_<library>_INCLUDE for those that are found, and `missing` to the rest.
macro(foveal_find_each libraries)
  set(missing "")
  foreach(library IN ITEMS ${libraries})
    if(library STREQUAL Catch2)
      find_package(Catch2 3 CONFIG QUIET HINTS ${ARGN})
      set(FOVEAL_Catch2_INCLUDE ${Catch2_FOUND})
    else()
      foveal_find_headers(${library} FOVEAL_${library}_INCLUDE ${ARGN})
    endif()
    if(NOT FOVEAL_${library}_INCLUDE)
      list(APPEND missing ${library})
    endif()
  endforeach()
endmacro()

function(foveal_install_from_conda conda)
  set(packages "")
  foreach(library IN LISTS ARGN)
    list(APPEND packages ${foveal_${library}_conda})
  endforeach()
  set(action create)
  if(EXISTS "${FOVEAL_CONDA_PREFIX}/conda-meta")
    set(action install)
  endif()
  message(STATUS "Foveal: installing ${packages} from conda-forge")
  execute_process(
    COMMAND "${conda}" ${action} --yes --quiet --prefix "${FOVEAL_CONDA_PREFIX}"
            --override-channels --channel conda-forge ${packages}
    RESULT_VARIABLE failed)
  if(failed)
    message(WARNING "Foveal: ${conda} failed; fetching pinned releases instead")
  endif()
endfunction()

function(foveal_fetch library)
  set(foveal_xsimd_release xtensor-stack/xsimd 13.2.0)
  set(foveal_xtensor_release xtensor-stack/xtensor 0.27.1)
  set(foveal_xtl_release xtensor-stack/xtl 0.8.2)
  set(foveal_hana_release boostorg/hana boost-1.88.0)
  set(foveal_dlpack_release dmlc/dlpack v1.3)
  set(foveal_Catch2_release catchorg/Catch2 v3.7.1)

  list(GET foveal_${library}_release 0 repository)
  list(GET foveal_${library}_release 1 tag)
  message(STATUS "Foveal: fetching ${repository} ${tag}")
  # Only Catch2 is built. The others lend their headers, and their include folder has no CMake.
  if(NOT library STREQUAL Catch2)
    set(headers_only SOURCE_SUBDIR include)
  endif()
  FetchContent_Declare(${library} URL https://github.com/${repository}/archive/refs/tags/${tag}.tar.gz
                       DOWNLOAD_EXTRACT_TIMESTAMP ON SYSTEM ${headers_only})
  FetchContent_MakeAvailable(${library})
  FetchContent_GetProperties(${library} SOURCE_DIR source)
  set(FOVEAL_${library}_INCLUDE "${source}/include" PARENT_SCOPE)
  set(FOVEAL_${library}_FETCHED ON PARENT_SCOPE)
endfunction()

macro(foveal_obtain_dependencies)
  set(missing ${FOVEAL_HEADER_LIBRARIES})
  if(FOVEAL_BUILD_TESTS)
    list(APPEND missing Catch2)
  endif()
  foveal_find_each("${missing}")

  if(missing AND PROJECT_IS_TOP_LEVEL)
    foveal_find_each("${missing}" "${FOVEAL_CONDA_PREFIX}")
    find_program(FOVEAL_CONDA NAMES micromamba mamba conda NO_CMAKE_SYSTEM_PATH)
    if(missing AND FOVEAL_CONDA)
      foveal_install_from_conda("${FOVEAL_CONDA}" ${missing})
      foveal_find_each("${missing}" "${FOVEAL_CONDA_PREFIX}")
    endif()
  endif()

  if(NOT PROJECT_IS_TOP_LEVEL)
    list(REMOVE_ITEM missing dlpack) # Until foveal_add_kernel asks for it.
  endif()
  foreach(library IN LISTS missing)
    foveal_fetch(${library})
  endforeach()
endmacro()
