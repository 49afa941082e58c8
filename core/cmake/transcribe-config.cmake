# The CMake package for core and for every plugin: find_package(transcribe CONFIG REQUIRED).

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

set(TRANSCRIBE_CMAKE_DIR "${CMAKE_CURRENT_LIST_DIR}")
include("${TRANSCRIBE_CMAKE_DIR}/transcribe-ggml.cmake")

# Puts the ABI fingerprint and ggml's licence in <package>/lib.
function(transcribe_install_abi package)
  file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/abi.txt" "${TRANSCRIBE_ABI}")
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/abi.txt" DESTINATION "${package}/lib")
  install(FILES "${TRANSCRIBE_GGML_DIR}/LICENSE" DESTINATION "${package}/lib" RENAME LICENSE.ggml)
endfunction()

# transcribe_add_backend(<target> PACKAGE <import name> SOURCES <file>...)
#
# Builds a ggml backend into <import name>/lib, where transcribe.plugin.compiled_backend finds it.
# ggml-base itself is not installed: core has loaded its own, under the same soname, before any backend.
function(transcribe_add_backend target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" PACKAGE SOURCES)
  add_library(${target} MODULE ${arg_SOURCES})
  set_target_properties(${target} PROPERTIES PREFIX "backend-")
  target_compile_definitions(${target} PRIVATE GGML_BACKEND_DL GGML_BACKEND_BUILD GGML_BACKEND_SHARED)
  target_link_libraries(${target} PRIVATE ggml-base Threads::Threads)
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    target_link_options(${target} PRIVATE "LINKER:--version-script=${TRANSCRIBE_CMAKE_DIR}/backend.map"
                        LINKER:--no-undefined LINKER:--gc-sections)
  endif()
  install(TARGETS ${target} LIBRARY DESTINATION "${arg_PACKAGE}/lib")
  transcribe_install_abi(${arg_PACKAGE})
endfunction()

# transcribe_add_ggml_backend(<name> PACKAGE <import name> [PATCHES <file>] [ALSO <name>...])
#
# Builds ggml's own src/ggml-<name> with its own CMake file. Set its GGML_* options first. ALSO names other
# backends whose sources it uses.
# prepare_backend.py describes the patch file. An installed core has only ggml's headers, so the source is fetched,
# for which the build needs pip and platformdirs.
macro(transcribe_add_ggml_backend name)
  cmake_parse_arguments(transcribe_backend "" "PACKAGE;PATCHES" ALSO ${ARGN})
  if(transcribe_backend_PATCHES)
    get_filename_component(transcribe_backend_PATCHES "${transcribe_backend_PATCHES}" ABSOLUTE)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${transcribe_backend_PATCHES}")
  endif()
  string(JOIN "+" transcribe_backend_folders ${name} ${transcribe_backend_ALSO})
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(COMMAND "${Python_EXECUTABLE}" -B "${TRANSCRIBE_CMAKE_DIR}/prepare_ggml.py"
                  OUTPUT_VARIABLE transcribe_ggml_source COMMAND_ERROR_IS_FATAL ANY)
  if(NOT transcribe_ggml_source MATCHES "/${TRANSCRIBE_ABI}$")
    message(FATAL_ERROR "transcribe-core was built from another ggml. Set TRANSCRIBE_GGML_SOURCE as it was then.")
  endif()
  execute_process(COMMAND "${Python_EXECUTABLE}" -B "${TRANSCRIBE_CMAKE_DIR}/prepare_backend.py" "${transcribe_ggml_source}"
                          ${transcribe_backend_folders} ${transcribe_backend_PATCHES}
                  OUTPUT_VARIABLE transcribe_backend_tree COMMAND_ERROR_IS_FATAL ANY)
  include("${transcribe_backend_tree}/cmake/common.cmake")
  add_subdirectory("${transcribe_backend_tree}/src/ggml-${name}" ggml-${name})
endmacro()

# What each of ggml's backends calls to define its library.
function(ggml_add_backend_library target)
  transcribe_add_backend(${target} PACKAGE ${transcribe_backend_PACKAGE} SOURCES ${ARGN})
endfunction()
