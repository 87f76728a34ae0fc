find_package(GTest REQUIRED)
find_package(ZLIB REQUIRED)

set(CMAKE_INSTALL_RPATH $ORIGIN/../lib)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fixtures)
file(GLOB fixture_sources CONFIGURE_DEPENDS fixtures/*)
foreach(source ${fixture_sources})
  cmake_path(GET source STEM name)
  stepwell_add_plugin(${name} SOURCES ${source})
  list(APPEND fixtures ${name})
endforeach()

stepwell_add_plugin(abi_1 SOURCES frozen/abi_1/plugin.c)
file(COPY frozen/format_1 DESTINATION ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp runtime/*.cpp plugins/*.cpp apps/*.cpp frozen/*.cpp)
if(NOT STEPWELL_WITH_CUDA)
  list(FILTER sources EXCLUDE REGEX "/capture_test.cpp$")
endif()
add_executable(stepwell_tests ${sources})
if(STEPWELL_WITH_MPI)
  target_sources(stepwell_tests PRIVATE distributed/mpirun_test.cpp distributed/on_ranks_test.cpp)
  target_compile_definitions(stepwell_tests PRIVATE OMPI_SKIP_MPICXX)
  target_link_libraries(stepwell_tests PRIVATE MPI::MPI_C)
endif()
add_dependencies(stepwell_tests stepwell_cli abi_1 ${fixtures})
target_include_directories(stepwell_tests PRIVATE .)
target_compile_options(stepwell_tests PRIVATE -O1)  # They compile twice as fast, and run fast enough.
set_source_files_properties(plugins/sampling_test.cpp PROPERTIES COMPILE_OPTIONS -fopenmp-simd)  # For the kit.
target_link_libraries(stepwell_tests PRIVATE
  stepwell_trainer GTest::gmock GTest::gtest_main ZLIB::ZLIB $<TARGET_NAME_IF_EXISTS:CUDA::cudart>)

file(GLOB program_sources CONFIGURE_DEPENDS programs/*.cpp)
foreach(source ${program_sources})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE stepwell::stepwell)
  add_dependencies(stepwell_tests ${name})
endforeach()

add_executable(replay_gradients peers/replay_gradients.cpp)
target_link_libraries(replay_gradients PRIVATE stepwell::stepwell)

add_test(NAME tests COMMAND stepwell_tests --gtest_brief=1)
add_test(NAME docs COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/docs/check.sh ${PROJECT_BINARY_DIR} ${CMAKE_CXX_COMPILER})
if(NOT STEPWELL_SANITIZE)  # A consumer would need the sanitizers too.
  add_test(NAME package COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/outside_the_tree.sh ${PROJECT_BINARY_DIR})
endif()
