cmake_minimum_required(VERSION 3.25)
project(char_gpt CXX)

find_package(stepwell REQUIRED)
find_package(Torch REQUIRED)

add_executable(char_gpt main.cpp)
target_link_libraries(char_gpt PRIVATE stepwell::stepwell torch)
