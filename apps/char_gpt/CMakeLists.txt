cmake_minimum_required(VERSION 4.4)
project(char_gpt CXX)

find_package(stepwell REQUIRED)
find_package(Torch REQUIRED)

add_executable(char_gpt main.cpp)
set_target_properties(char_gpt PROPERTIES CXX_STANDARD 23 CXX_SCAN_FOR_MODULES OFF)
target_link_libraries(char_gpt PRIVATE stepwell::stepwell torch)
# A libtorch from pip finds its own NCCL when it runs, but the linker may meet an older one first.
target_link_options(char_gpt PRIVATE LINKER:--allow-shlib-undefined)
