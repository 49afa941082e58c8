# The CMake package for core and for every plugin: find_package(transcribe CONFIG REQUIRED).

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

include("${CMAKE_CURRENT_LIST_DIR}/transcribe-ggml.cmake")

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
    target_link_options(${target} PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/backend.map"
                        LINKER:--no-undefined LINKER:--gc-sections)
  endif()
  install(TARGETS ${target} LIBRARY DESTINATION "${arg_PACKAGE}/lib")
  transcribe_install_abi(${arg_PACKAGE})
endfunction()
