# How plugins are built, in Stepwell's tree and outside it.

# Sets STEPWELL_WITH_CUDA. By default it compiles for this machine's GPU, or else for sm_90.
macro(stepwell_enable_cuda)
  find_program(STEPWELL_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(STEPWELL_NVCC AND NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    set(CMAKE_CUDA_COMPILER ${STEPWELL_NVCC} CACHE FILEPATH "The CUDA compiler")
  endif()
  if(CMAKE_CUDA_COMPILER OR DEFINED ENV{CUDACXX})
    if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
      execute_process(COMMAND nvidia-smi --id=0 --query-gpu=compute_cap --format=csv,noheader
                      OUTPUT_VARIABLE stepwell_gpu ERROR_QUIET)
      if(NOT stepwell_gpu MATCHES "^([0-9]+)\\.([0-9])")
        string(REGEX MATCH "(9)(0)" stepwell_gpu 90)
      endif()
      set(CMAKE_CUDA_ARCHITECTURES ${CMAKE_MATCH_1}${CMAKE_MATCH_2} CACHE STRING "GPU architectures")
    endif()
    set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
    enable_language(CUDA)
    # Debian 12's CMake does not know these.
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
    find_package(CUDAToolkit 12.3 REQUIRED)
    set(STEPWELL_WITH_CUDA ON)
  else()
    message(NOTICE "Stepwell: there is no CUDA Toolkit here, so this build is for the CPU. For the "
            "GPU, install one from https://developer.nvidia.com/cuda-downloads and build again.")
  endif()
endmacro()

# stepwell_add_plugin(NAME [SOURCES file...] [FORMULAS file...]) builds NAME.so.
#
# A build without CUDA leaves the .cu files in SOURCES out. FORMULAS are C++ files with code for
# both devices: nvcc compiles them if it is there.
function(stepwell_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;FORMULAS")
  if(STEPWELL_WITH_CUDA)
    set_source_files_properties(${arg_FORMULAS} PROPERTIES LANGUAGE CUDA
      # Division and roots become an instruction or two, and stay within two last places.
      COMPILE_OPTIONS "--prec-div=false;--prec-sqrt=false;--ftz=true")
  else()
    list(FILTER arg_SOURCES EXCLUDE REGEX "\\.cu$")
  endif()
  add_library(${name} MODULE ${arg_SOURCES} ${arg_FORMULAS})
  set_target_properties(${name} PROPERTIES
    PREFIX "" CXX_STANDARD 20 CUDA_STANDARD 20 VISIBILITY_INLINES_HIDDEN ON
    C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
  target_link_libraries(${name} PRIVATE stepwell::kit $<$<BOOL:${STEPWELL_WITH_CUDA}>:CUDA::cudart>)
  target_compile_definitions(${name} PRIVATE STEPWELL_WITH_CUDA=$<BOOL:${STEPWELL_WITH_CUDA}>)
  target_link_options(${name} PRIVATE LINKER:--no-undefined)

  # Loops vectorise, and no multiply-add is fused unasked: every copy of a formula gives one result.
  set(host -fopenmp-simd -fno-math-errno -fno-trapping-math -ffp-contract=off)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    list(APPEND host -fno-tree-loop-distribute-patterns)  # Or short copies become slow `rep movs`.
  endif()
  list(JOIN host "," host_of_nvcc)
  target_compile_options(${name} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${host}>"
    "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--expt-relaxed-constexpr;-Xcompiler=${host_of_nvcc}>")
endfunction()
