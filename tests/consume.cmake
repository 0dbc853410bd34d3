# Builds and runs consumer/ outside the checkout: from an install of BUILD, or given GIT_URL, by
# FetchContent. It must get the same instruction set and threads as the program TWIN, built here.
function(run)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE
                  ECHO_OUTPUT_VARIABLE COMMAND_ERROR_IS_FATAL ANY)
  set(output "${output}" PARENT_SCOPE)
endfunction()

run(mktemp -d -t "foveal consumer.XXXXXX")
set(outside "${output}")
file(COPY "${CMAKE_CURRENT_LIST_DIR}/consumer" DESTINATION "${outside}")
file(COPY "${CMAKE_CURRENT_LIST_DIR}/../examples/c" DESTINATION "${outside}/consumer")

if(GIT_URL)
  run(git -C "${CMAKE_CURRENT_LIST_DIR}" rev-parse HEAD)
  set(options "-DFOVEAL_GIT_URL=${GIT_URL}" "-DFOVEAL_GIT_TAG=${output}")
  set(ENV{CMAKE_PREFIX_PATH} "${DEPENDENCIES}:${PREFIXES}:$ENV{CMAKE_PREFIX_PATH}")
else()
  run("${CMAKE_COMMAND}" --install "${BUILD}" --prefix "${outside}/prefix")
  set(ENV{CMAKE_PREFIX_PATH} "${outside}/prefix:${PREFIXES}:$ENV{CMAKE_PREFIX_PATH}")
endif()

run("${CMAKE_COMMAND}" -S "${outside}/consumer" -B "${outside}/build" ${options}
    -DCMAKE_BUILD_TYPE=Release "-DCMAKE_CXX_COMPILER=${COMPILER}" "-DCMAKE_CXX_FLAGS=${FLAGS}")
run("${CMAKE_COMMAND}" --build "${outside}/build" --parallel 2)
run("${outside}/build/consumer")
set(found "${output}")
file(REMOVE_RECURSE "${outside}")

run("${TWIN}")
if(NOT found STREQUAL output)
  message(FATAL_ERROR "The consumer was built differently from the checkout")
endif()
