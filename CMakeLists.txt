# Nothing is compiled here: CMake configures lit, and gives the tests their targets.
#
#   cmake -B build && cmake --build build --target check-all
#   ctest --test-dir build
cmake_minimum_required(VERSION 3.20)
project(torchlin LANGUAGES NONE)
enable_testing()

set(TORCHLIN_PYTHON "" CACHE FILEPATH
    "A Python with torchlin and requirements.txt installed. If empty, .venv is set up and used.")
set(TORCHLIN_TEST_WORKERS 2 CACHE STRING "Processes for each test suite")
option(TORCHLIN_FULL_TESTS "Add the long suites and the downloaded models" OFF)

if(TORCHLIN_PYTHON)
  set(python "${TORCHLIN_PYTHON}")
  set(setup "${CMAKE_COMMAND}" -E true)
else()
  set(python "${PROJECT_SOURCE_DIR}/.venv/bin/python")
  set(setup "${PROJECT_SOURCE_DIR}/tools/setup")
endif()
get_filename_component(programs "${python}" DIRECTORY)

add_custom_target(setup COMMAND ${setup} USES_TERMINAL VERBATIM)
add_test(NAME setup COMMAND ${setup})
set_tests_properties(setup PROPERTIES FIXTURES_SETUP environment)

configure_file(test/lit/lit.site.cfg.py.in test/lit/lit.site.cfg.py @ONLY)

add_custom_target(check-all)

# Makes the target check-NAME, and the same as a test for ctest.
function(add_suite name)
  add_custom_target(check-${name} COMMAND ${ARGN}
                    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" USES_TERMINAL VERBATIM)
  add_dependencies(check-${name} setup)
  add_dependencies(check-all check-${name})
  add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED environment TIMEOUT 14400)
endfunction()

set(pytest "${python}" -m pytest --quiet --numprocesses ${TORCHLIN_TEST_WORKERS} --dist worksteal)
if(TORCHLIN_FULL_TESTS)
  list(APPEND pytest --full)
endif()

add_suite(lit "${programs}/lit" --workers ${TORCHLIN_TEST_WORKERS} --succinct --verbose
          "${PROJECT_BINARY_DIR}/test/lit")
add_suite(python ${pytest} --ignore test/conformance)
add_suite(conformance ${pytest} test/conformance)
add_suite(style "${programs}/ruff" check .)
add_suite(format "${programs}/ruff" format --check .)
add_suite(imports "${programs}/lint-imports")
add_suite(types "${programs}/mypy")
