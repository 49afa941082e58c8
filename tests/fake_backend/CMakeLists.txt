cmake_minimum_required(VERSION 3.25)
project(fake-backends LANGUAGES C CXX)
find_package(transcribe CONFIG REQUIRED)

foreach(name good accel abi)
  transcribe_add_backend(${name} PACKAGE fake_${name} SOURCES fake.cpp)
  target_compile_definitions(${name} PRIVATE FAKE_${name})
endforeach()
