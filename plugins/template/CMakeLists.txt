# Copy this folder, and keep what you need:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=WHERE_STEPWELL_IS && cmake --build build
#   stepwell test-plugin build/anchored_sgd.so
#   stepwell train train.yaml
cmake_minimum_required(VERSION 4.4)
project(my_plugins C CXX)

find_package(stepwell REQUIRED COMPONENTS kit)

stepwell_add_plugin(anchored_sgd FORMULAS anchored_sgd.cpp)  # An optimizer.
stepwell_add_plugin(dequantize FORMULAS dequantize.cpp)      # An op that overrides a built-in one.
stepwell_add_plugin(count_skips SOURCES count_skips.c)       # A hook in plain C.
