cmake_minimum_required(VERSION 3.25)
project(transcribe-blas LANGUAGES C CXX)

# -I sees the environment that pip installs into, which an isolated build otherwise hides.
find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(COMMAND "${Python_EXECUTABLE}" -I -c "import transcribe.plugin as p; print(p.cmake_folder(), end='')"
                OUTPUT_VARIABLE core)
find_package(transcribe CONFIG REQUIRED PATHS "${core}" NO_DEFAULT_PATH)

set(GGML_BLAS_VENDOR OpenBLAS CACHE STRING "A vendor that CMake's FindBLAS knows")
transcribe_add_ggml_backend(blas PACKAGE transcribe_blas)
