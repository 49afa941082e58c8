cmake_minimum_required(VERSION 3.25)
project(arm-harness LANGUAGES C CXX)

add_subdirectory(../../../plugins/cpu cpu)
add_executable(harness harness.cpp)
target_link_libraries(harness PRIVATE ggml-base ${CMAKE_DL_LIBS})
set_target_properties(harness PROPERTIES CXX_STANDARD 17)
