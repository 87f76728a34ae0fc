find_package(GTest REQUIRED)
find_package(ZLIB REQUIRED)

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fixtures)
file(GLOB fixture_sources CONFIGURE_DEPENDS fixtures/*)
foreach(source ${fixture_sources})
  cmake_path(GET source STEM name)
  stepwell_add_plugin(${name} SOURCES ${source})
  list(APPEND fixtures ${name})
endforeach()

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp runtime/*.cpp plugins/*.cpp apps/*.cpp)
if(NOT STEPWELL_WITH_CUDA)
  list(FILTER sources EXCLUDE REGEX "/capture_test.cpp$")
endif()
add_executable(stepwell_tests ${sources})
add_dependencies(stepwell_tests stepwell_cli ${fixtures})
target_include_directories(stepwell_tests PRIVATE .)
target_compile_options(stepwell_tests PRIVATE -O1)  # They compile twice as fast, and run fast enough.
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
add_test(NAME package COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/outside_the_tree.sh ${PROJECT_BINARY_DIR})
