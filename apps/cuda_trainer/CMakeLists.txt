cmake_minimum_required(VERSION 4.4)
project(cuda_trainer CXX)

find_package(stepwell REQUIRED COMPONENTS kit)  # The kit turns CUDA on, for this machine's GPU.

add_executable(cuda_trainer main.cu)
set_target_properties(cuda_trainer PROPERTIES CUDA_STANDARD 20)
target_link_libraries(cuda_trainer PRIVATE stepwell::stepwell)
