cmake_minimum_required(VERSION 3.25)
project(transcribe-cpu LANGUAGES C CXX)

# An sdist carries its own copy of core's CMake files.
find_package(transcribe CONFIG REQUIRED PATHS cmake ../../core/cmake NO_DEFAULT_PATH)

if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
  message(FATAL_ERROR "The kernels use GCC's vector types. On Windows, set CC=clang, CXX=clang++ and CMAKE_GENERATOR=Ninja.")
endif()

set(stock "${TRANSCRIBE_GGML_DIR}/src/ggml-cpu")
set(stock_sources ggml-cpu.c ggml-cpu.cpp quants.c traits.cpp binary-ops.cpp unary-ops.cpp vec.cpp ops.cpp
                  tiled/tiled.cpp tiled/tiled-kernel.cpp)
file(GLOB tuned_sources CONFIGURE_DEPENDS native/*.cpp)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(arch x86)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
  set(arch arm)
endif()
if(arch)
  list(APPEND stock_sources arch/${arch}/quants.c)
else()
  add_compile_definitions(GGML_CPU_GENERIC)
endif()
list(TRANSFORM stock_sources PREPEND "${stock}/")

# One library: ggml-cpu and our kernels, compiled with FLAGS. It scores zero on a processor that lacks one of NEEDS.
function(add_variant name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FLAGS;NEEDS")
  add_library(stock-${name} OBJECT ${stock_sources})
  target_compile_definitions(stock-${name} PRIVATE GGML_BACKEND_BUILD GGML_BACKEND_SHARED)
  target_compile_options(stock-${name} PRIVATE ${arg_FLAGS} -w -ffunction-sections)
  target_link_libraries(stock-${name} PRIVATE ggml-base)

  # The score has to run on any processor, so it is compiled without FLAGS.
  add_library(score-${name} OBJECT native/score/score.cpp)
  list(TRANSFORM arg_NEEDS REPLACE "(.+)" "NEED(\\1)")
  string(JOIN "" needs ${arg_NEEDS})
  target_compile_definitions(score-${name} PRIVATE "NEEDS=${needs}" GGML_BACKEND_BUILD GGML_BACKEND_SHARED)
  target_link_libraries(score-${name} PRIVATE ggml-base)
  set_target_properties(stock-${name} score-${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)

  transcribe_add_backend(${name} PACKAGE transcribe_cpu SOURCES ${tuned_sources})
  target_compile_definitions(${name} PRIVATE TUNED_VARIANT="${name}")
  target_compile_options(${name} PRIVATE ${arg_FLAGS} -Wall -Wextra -fno-math-errno -fno-strict-aliasing)
  target_link_libraries(${name} PRIVATE stock-${name} score-${name})
  foreach(target stock-${name} ${name})
    target_include_directories(${target} SYSTEM PRIVATE "${stock}")
  endforeach()
endfunction()

add_variant(portable)
if(arch STREQUAL "x86")
  set(avx2 -mavx2 -mfma -mf16c)
  add_variant(avx2 FLAGS ${avx2} NEEDS avx2)
  include(CheckCXXCompilerFlag)
  check_cxx_compiler_flag(-mavxvnni has_avxvnni)
  if(has_avxvnni)
    add_variant(avxvnni FLAGS ${avx2} -mavxvnni NEEDS avx2 avxvnni)
  endif()
  add_variant(avx512 FLAGS ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni
              NEEDS avx2 avx512 avx512vnni)
elseif(arch STREQUAL "arm")
  add_variant(dotprod FLAGS -march=armv8.2-a+dotprod NEEDS dotprod)
endif()
