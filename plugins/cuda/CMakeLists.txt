cmake_minimum_required(VERSION 3.25)
project(transcribe-cuda LANGUAGES C CXX)

find_package(transcribe CONFIG REQUIRED PATHS cmake ../../core/cmake NO_DEFAULT_PATH)

# Sets the compiler, the toolkit's folder and the architectures.
execute_process(COMMAND "${Python_EXECUTABLE}" "${CMAKE_CURRENT_SOURCE_DIR}/toolkit.py" "${CMAKE_BINARY_DIR}/toolkit"
                OUTPUT_VARIABLE toolkit COMMAND_ERROR_IS_FATAL ANY)
cmake_language(EVAL CODE "${toolkit}")
enable_language(CUDA)

set(GGML_CUDA_GRAPHS ON)
set(GGML_CUDA_NCCL OFF)
set(GGML_CUDA_NO_VMM ON)  # it would link to the driver, and the library could then not be opened without one
set(GGML_CUDA_FA ON)
set(GGML_CUDA_FA_QUANTS "f16-f16;q8_0-q8_0")
set(GGML_CUDA_COMPRESSION_MODE size)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
transcribe_add_ggml_backend(cuda PACKAGE transcribe_cuda PATCHES patches.py)

file(WRITE "${CMAKE_BINARY_DIR}/architectures.txt" "${CMAKE_CUDA_ARCHITECTURES}")
install(FILES "${CMAKE_BINARY_DIR}/architectures.txt" DESTINATION transcribe_cuda/lib)
