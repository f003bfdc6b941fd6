# Runs one profile's toolchain file alone, for when the checkout's own project does not configure.
cmake_minimum_required(VERSION 3.18)
project(toolchain CXX CUDA)
include("${TUTTI_SOURCE_DIR}/cmake/accelerators/${TUTTI_ACCELERATOR}.cmake")
add_library(tutti_cuda_like INTERFACE)
tutti_configure_cuda_like(tutti_cuda_like)
file(WRITE "${CMAKE_BINARY_DIR}/user.cpp" "")
add_library(user OBJECT "${CMAKE_BINARY_DIR}/user.cpp")
target_link_libraries(user PRIVATE tutti_cuda_like)
