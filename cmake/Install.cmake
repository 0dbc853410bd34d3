# Installs the headers and the package. Dependencies that live only in this build tree go along,
# in a folder of their own, so the package works after the tree is gone. A wheel carries them all.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder "${CMAKE_INSTALL_DATADIR}/cmake/foveal")
set(carried_folder "${CMAKE_INSTALL_DATADIR}/foveal/dependencies")

install(DIRECTORY include/foveal DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DATADIR}/foveal")

set(FOVEAL_CARRIED "")
foreach(library IN LISTS FOVEAL_HEADER_LIBRARIES)
  set(source "${FOVEAL_${library}_INCLUDE}")
  cmake_path(IS_PREFIX FOVEAL_CONDA_PREFIX "${source}" NORMALIZE from_conda)
  if(SKBUILD OR from_conda OR FOVEAL_${library}_FETCHED)
    list(APPEND FOVEAL_CARRIED ${library})
    install(FILES licenses/${library}.txt DESTINATION "${CMAKE_INSTALL_DATADIR}/foveal/licenses")
    if(library STREQUAL hana)
      install(DIRECTORY "${source}/boost/hana" DESTINATION "${carried_folder}/hana/boost")
    else()
      install(DIRECTORY "${source}/${library}" DESTINATION "${carried_folder}/${library}")
    endif()
  endif()
endforeach()

configure_package_config_file(
  cmake/fovealConfig.cmake.in "${PROJECT_BINARY_DIR}/fovealConfig.cmake"
  INSTALL_DESTINATION "${package_folder}" PATH_VARS CMAKE_INSTALL_INCLUDEDIR carried_folder)
write_basic_package_version_file("${PROJECT_BINARY_DIR}/fovealConfigVersion.cmake"
                                 COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
install(FILES "${PROJECT_BINARY_DIR}/fovealConfig.cmake"
              "${PROJECT_BINARY_DIR}/fovealConfigVersion.cmake"
              cmake/FindHeaders.cmake cmake/Kernel.cmake cmake/Usage.cmake
              cmake/kernel.h.in cmake/kernel.cpp.in cmake/kernel_build.cpp.in
        DESTINATION "${package_folder}")
