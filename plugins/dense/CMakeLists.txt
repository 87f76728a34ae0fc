pkg_check_modules(openblas REQUIRED IMPORTED_TARGET openblas)

stepwell_add_plugin(dense SOURCES
  plugin.cpp layers.cpp primitives_cpu.cpp primitives_cuda.cu cross_entropy.cpp cross_entropy.cu
  narrow.cu aggregate.cpp aggregate.cu)
target_link_libraries(dense PRIVATE PkgConfig::openblas $<TARGET_NAME_IF_EXISTS:CUDA::cublasLt>)
