# Finds the header-only dependencies. Shared by the build and by the installed package.

set(FOVEAL_HEADER_LIBRARIES xsimd xtensor xtl hana dlpack)

# DLPack's package misstates its version, so this looks for something that 1.3 has.
function(foveal_is_new_dlpack result folder)
  file(STRINGS "${folder}/dlpack/dlpack.h" lines REGEX DLPackExchangeAPIHeader)
  if(NOT lines)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

# Sets `result` to the include folder of an installed copy that is new enough, or to nothing.
# Further arguments are prefixes to look in first.
function(foveal_find_headers library result)
  list(PREPEND CMAKE_PREFIX_PATH ${ARGN})
  set(folder "")
  if(library STREQUAL hana)
    # Hana's own package wants other Boost targets; its headers need none of them.
    find_path(hana_folder boost/hana/tuple.hpp NO_CACHE)
    if(hana_folder)
      set(folder "${hana_folder}")
    endif()
  elseif(library STREQUAL dlpack)
    find_path(dlpack_folder dlpack/dlpack.h VALIDATOR foveal_is_new_dlpack NO_CACHE)
    if(dlpack_folder)
      set(folder "${dlpack_folder}")
    endif()
  else()
    # xsimd's package accepts only its own major version.
    set(xsimd_versions 14 13.2)
    set(xtensor_versions 0.27)
    set(xtl_versions 0.8)
    foreach(version IN LISTS ${library}_versions)
      find_package(${library} ${version} CONFIG QUIET)
      if(${library}_FOUND)
        get_target_property(folder ${library} INTERFACE_INCLUDE_DIRECTORIES)
        break()
      endif()
    endforeach()
  endif()
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()
