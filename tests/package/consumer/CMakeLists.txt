cmake_minimum_required(VERSION 4.4)
project(consumer CXX)

if(STEPWELL_URL)
  include(FetchContent)
  FetchContent_Declare(stepwell GIT_REPOSITORY ${STEPWELL_URL} GIT_TAG ${STEPWELL_TAG})
  FetchContent_MakeAvailable(stepwell)
else()
  find_package(stepwell REQUIRED)
endif()

add_executable(embed embed.cpp)
target_link_libraries(embed PRIVATE stepwell::stepwell)
