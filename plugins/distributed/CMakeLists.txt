stepwell_add_plugin(distributed SOURCES
  plugin.cpp world.cpp mpi_transport.cpp nccl_transport.cu buckets.cpp packing.cpp packing.cu
  exchange.cu combine.cpp data_parallel.cpp)
target_link_libraries(distributed PRIVATE MPI::MPI_C)
target_compile_definitions(distributed PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)

if(STEPWELL_WITH_CUDA)
  set(toolkit ${CUDAToolkit_BIN_DIR}/..)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ENV NCCL_HOME ${toolkit} PATH_SUFFIXES include)
  find_library(NCCL_LIBRARY nccl HINTS ENV NCCL_HOME ${toolkit} PATH_SUFFIXES lib lib64)
  if(NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
    target_include_directories(distributed SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
    target_link_libraries(distributed PRIVATE ${NCCL_LIBRARY})
    target_compile_definitions(distributed PRIVATE STEPWELL_WITH_NCCL)
  else()
    message(NOTICE "Stepwell: there is no NCCL here, so data_parallel will run only on the CPU. "
            "For GPUs, install it or set NCCL_HOME.")
    set_source_files_properties(nccl_transport.cu PROPERTIES HEADER_FILE_ONLY ON)
  endif()
endif()
