cmake_minimum_required(VERSION 3.25)
project(transcribe-core LANGUAGES C CXX)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
include(cmake/transcribe-config.cmake)

pybind11_add_module(_native NO_EXTRAS
  native/module.cpp native/devices.cpp native/tensors.cpp native/ops.cpp native/scheduler.cpp native/gguf.cpp
  native/bridge.cpp native/teardown.cpp)
target_compile_definitions(_native PRIVATE TRANSCRIBE_ABI="${TRANSCRIBE_ABI}")
target_compile_options(_native PRIVATE "$<IF:$<CXX_COMPILER_ID:MSVC>,/EHs,-Os;-Wall;-Wextra>")
target_link_libraries(_native PRIVATE ggml-base ${CMAKE_DL_LIBS})
set_target_properties(_native PROPERTIES INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/../lib")

install(TARGETS _native DESTINATION transcribe/ggml)
install(TARGETS ggml-base LIBRARY DESTINATION transcribe/lib ARCHIVE DESTINATION transcribe/lib
        RUNTIME DESTINATION transcribe/ggml)  # Windows has no rpath, and looks beside the extension
transcribe_install_abi(transcribe)

execute_process(COMMAND "${Python_EXECUTABLE}" -B "${CMAKE_CURRENT_SOURCE_DIR}/cmake/prepare_vad.py"
                OUTPUT_VARIABLE silero COMMAND_ERROR_IS_FATAL ANY)
install(DIRECTORY "${silero}/" DESTINATION transcribe/lib)

# What a backend built outside this project needs.
file(GLOB private_headers "${TRANSCRIBE_GGML_DIR}/src/*.h")
install(FILES ${private_headers} DESTINATION transcribe/lib/ggml/src)
install(DIRECTORY "${TRANSCRIBE_GGML_DIR}/include" DESTINATION transcribe/lib/ggml)
install(FILES "${TRANSCRIBE_GGML_DIR}/LICENSE" DESTINATION transcribe/lib/ggml)
install(DIRECTORY cmake DESTINATION transcribe FILES_MATCHING PATTERN "*.cmake" PATTERN "*.map" PATTERN "*.py"
        PATTERN __pycache__ EXCLUDE)
