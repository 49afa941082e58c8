cmake_minimum_required(VERSION 3.25)
project(transcribe-metal LANGUAGES C CXX)

if(NOT APPLE)
  message(FATAL_ERROR "transcribe-metal runs on macOS only. For a GPU on ${CMAKE_SYSTEM_NAME}, install transcribe-vulkan or transcribe-cuda.")
endif()

find_package(transcribe CONFIG REQUIRED PATHS cmake ../../core/cmake NO_DEFAULT_PATH)
set(GGML_METAL_EMBED_LIBRARY ON)
set(GGML_METAL_NDEBUG ON)
enable_language(ASM)
transcribe_add_ggml_backend(metal PACKAGE transcribe_metal)
