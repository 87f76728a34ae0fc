cmake_minimum_required(VERSION 3.25)
project(sign_sgd CXX)

find_package(stepwell REQUIRED COMPONENTS kit)
stepwell_add_plugin(sign_sgd FORMULAS sign_sgd.cpp)

add_executable(embed embed.cpp)
target_link_libraries(embed PRIVATE stepwell::stepwell)
