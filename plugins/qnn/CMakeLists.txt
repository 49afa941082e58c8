cmake_minimum_required(VERSION 3.25)
project(transcribe-qnn LANGUAGES C CXX)

find_package(transcribe CONFIG REQUIRED PATHS cmake ../../core/cmake NO_DEFAULT_PATH)
transcribe_add_backend(qnn PACKAGE transcribe_qnn SOURCES native/backend.cpp native/support.cpp native/split.cpp)
