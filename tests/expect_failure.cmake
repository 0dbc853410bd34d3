# Builds one case of build_failures.cpp, and requires that its only error holds SENTENCE.
execute_process(COMMAND "${CMAKE_COMMAND}" --build "${BUILD}" --target "${TARGET}"
                OUTPUT_VARIABLE output ERROR_VARIABLE output)
string(REPLACE ";" "," output "${output}")
string(REGEX MATCHALL ": error: [^\n]*" errors "${output}")
list(LENGTH errors count)
string(FIND "${errors}" "${SENTENCE}" found)
if(NOT count EQUAL 1 OR found EQUAL -1)
  message(FATAL_ERROR "Expected one error with \"${SENTENCE}\", but got ${count}:\n${output}")
endif()
