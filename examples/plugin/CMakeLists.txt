# Runs the plug-in's tests with a Python in which it is installed.
#
#   cmake -B build && cmake --build build --target check-example-plugin
cmake_minimum_required(VERSION 3.20)
project(example_plugin LANGUAGES NONE)
enable_testing()
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

set(lit "${Python3_EXECUTABLE}" -c "__import__('lit.main').main.main()" --verbose
    --param "output=${PROJECT_BINARY_DIR}/test" "${PROJECT_SOURCE_DIR}/test")
set(model "${Python3_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/model.py")

add_custom_target(check-example-plugin COMMAND ${lit} COMMAND ${model} USES_TERMINAL VERBATIM)
add_test(NAME lit COMMAND ${lit})
add_test(NAME model COMMAND ${model})
