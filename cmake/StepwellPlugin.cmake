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
    # CUDA 13.0 refuses GCC 16 as its host compiler.
    find_program(STEPWELL_NVCC_HOST NAMES g++-15 g++-14 g++-13 g++-12)
    if(STEPWELL_NVCC_HOST AND NOT CMAKE_CUDA_HOST_COMPILER AND NOT DEFINED ENV{NVCC_CCBIN})
      set(CMAKE_CUDA_HOST_COMPILER ${STEPWELL_NVCC_HOST})
    endif()
    set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
    enable_language(CUDA)
    # Or that compiler's older libstdc++ would be the one to link.
    list(FILTER CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES EXCLUDE REGEX "/gcc/")
    find_package(CUDAToolkit 13 REQUIRED)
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
    PREFIX "" C_STANDARD 23 CXX_STANDARD 23 CUDA_STANDARD 20 CXX_SCAN_FOR_MODULES OFF
    VISIBILITY_INLINES_HIDDEN ON
    C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
  target_link_libraries(${name} PRIVATE stepwell::kit $<$<BOOL:${STEPWELL_WITH_CUDA}>:CUDA::cudart>)
  target_compile_definitions(${name} PRIVATE STEPWELL_WITH_CUDA=$<BOOL:${STEPWELL_WITH_CUDA}>)
  target_link_options(${name} PRIVATE LINKER:--no-undefined)

  # Loops vectorise, and no multiply-add is fused unasked: every copy of a formula gives one result.
  set(host -fopenmp-simd -fno-math-errno -fno-trapping-math -ffp-contract=off)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    list(APPEND host -fno-tree-loop-distribute-patterns)  # Or short copies become slow `rep movs`.
    list(APPEND host -fno-split-loops)  # Or one masked vector operation becomes two ragged loops.
  endif()
  list(JOIN host "," host_of_nvcc)
  target_compile_options(${name} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${host}>"
    "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--expt-relaxed-constexpr;-Xcompiler=${host_of_nvcc}>")
endfunction()
