add_compile_options(
  "$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall>")
set(CMAKE_COMPILE_WARNING_AS_ERROR ${STEPWELL_WERROR})
