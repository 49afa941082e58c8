# Defines the target ggml-base, TRANSCRIBE_GGML_DIR and TRANSCRIBE_ABI. This file is part of the ABI fingerprint.
# Inside an installed transcribe-core the library is imported. Anywhere else it is built from source.

get_filename_component(_package "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)
find_package(Threads REQUIRED)

if(EXISTS "${_package}/lib/abi.txt")
  file(READ "${_package}/lib/abi.txt" TRANSCRIBE_ABI)
  set(TRANSCRIBE_GGML_DIR "${_package}/lib/ggml")
  find_library(TRANSCRIBE_GGML_LIBRARY "transcribe-ggml-${TRANSCRIBE_ABI}" PATHS "${_package}/lib" NO_DEFAULT_PATH REQUIRED)
  add_library(ggml-base INTERFACE)
  target_link_libraries(ggml-base INTERFACE "${TRANSCRIBE_GGML_LIBRARY}")
  set(_scope INTERFACE)
else()
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(COMMAND "${Python_EXECUTABLE}" -B "${CMAKE_CURRENT_LIST_DIR}/prepare_ggml.py"
                  OUTPUT_VARIABLE TRANSCRIBE_GGML_DIR COMMAND_ERROR_IS_FATAL ANY)
  get_filename_component(TRANSCRIBE_ABI "${TRANSCRIBE_GGML_DIR}" NAME)

  # ggml.cpp is left out: all it does is make every uncaught exception in the process start a debugger.
  set(_sources ggml.c ggml-alloc.c ggml-backend.cpp ggml-backend-meta.cpp ggml-quants.c ggml-threading.cpp gguf.cpp)
  list(TRANSFORM _sources PREPEND "${TRANSCRIBE_GGML_DIR}/src/")
  add_library(ggml-base SHARED ${_sources})
  set_target_properties(ggml-base PROPERTIES OUTPUT_NAME "transcribe-ggml-${TRANSCRIBE_ABI}")
  target_compile_definitions(ggml-base PRIVATE GGML_BUILD)
  # The binding turns a failed assertion into an exception, which has to unwind through C.
  target_compile_options(ggml-base PRIVATE "$<$<NOT:$<C_COMPILER_ID:MSVC>>:-fexceptions;-w>")
  target_link_libraries(ggml-base PRIVATE Threads::Threads)
  set(_scope PUBLIC)
endif()

target_include_directories(ggml-base SYSTEM ${_scope} "${TRANSCRIBE_GGML_DIR}/include" "${TRANSCRIBE_GGML_DIR}/src")
target_compile_definitions(ggml-base ${_scope} GGML_SHARED GGML_SCHED_MAX_COPIES=1
                           $<$<PLATFORM_ID:Linux>:_GNU_SOURCE> $<$<PLATFORM_ID:Darwin>:_DARWIN_C_SOURCE>
                           "$<$<PLATFORM_ID:Windows>:_CRT_SECURE_NO_WARNINGS;_USE_MATH_DEFINES>")
