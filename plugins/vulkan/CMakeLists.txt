cmake_minimum_required(VERSION 3.25)
project(transcribe-vulkan LANGUAGES C CXX)

find_package(Vulkan COMPONENTS glslc)
if(NOT Vulkan_FOUND)
  message(FATAL_ERROR "transcribe-vulkan needs the Vulkan SDK to build. On Debian: apt install glslc libvulkan-dev spirv-headers")
endif()

find_package(transcribe CONFIG REQUIRED PATHS cmake ../../core/cmake NO_DEFAULT_PATH)
transcribe_add_ggml_backend(vulkan PACKAGE transcribe_vulkan PATCHES patches.py)
