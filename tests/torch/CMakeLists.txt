cmake_minimum_required(VERSION 4.4)
project(torch_tests CXX)

add_subdirectory(../../apps/char_gpt char_gpt)

find_package(stepwell REQUIRED)
find_package(Torch REQUIRED)
add_executable(adapter_test adapter_test.cpp)
set_target_properties(adapter_test PROPERTIES CXX_STANDARD 23 CXX_SCAN_FOR_MODULES OFF)
target_link_libraries(adapter_test PRIVATE stepwell::stepwell torch)
target_link_options(adapter_test PRIVATE LINKER:--allow-shlib-undefined)
