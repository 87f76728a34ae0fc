find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS filesystem)
find_package(OpenMP REQUIRED COMPONENTS CXX)
pkg_check_modules(runtime_needs REQUIRED IMPORTED_TARGET libglog libxxhash yaml-cpp)

# The headers alone, which is all that a plugin uses.
add_library(kit INTERFACE)
add_library(stepwell::kit ALIAS kit)
target_compile_features(kit INTERFACE cxx_std_20)
target_include_directories(kit INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "cuda_[a-z]+.cpp$")
add_library(stepwell SHARED ${sources})
add_library(stepwell::stepwell ALIAS stepwell)
if(STEPWELL_WITH_CUDA)
  target_sources(stepwell PRIVATE src/device/cuda_backend.cpp src/device/cuda_pins.cpp)
  target_link_libraries(stepwell PRIVATE CUDA::cudart)
else()
  target_sources(stepwell PRIVATE src/device/no_cuda_backend.cpp)
endif()
target_include_directories(stepwell PRIVATE src)
target_compile_definitions(stepwell PRIVATE STEPWELL_PLUGIN_FOLDER="${STEPWELL_PLUGIN_FOLDER}")
target_link_libraries(stepwell
  PUBLIC kit
  PRIVATE Boost::filesystem OpenMP::OpenMP_CXX PkgConfig::runtime_needs fmt::fmt
          nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_link_options(stepwell PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(stepwell PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

install(TARGETS stepwell kit EXPORT stepwell)
install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
