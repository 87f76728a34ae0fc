cmake_minimum_required(VERSION 4.4)
project(stepwell VERSION 0.1.0 LANGUAGES C CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Stepwell needs GCC 16 or later, and ${CMAKE_CXX_COMPILER} is "
          "${CMAKE_CXX_COMPILER_VERSION}. Set CC and CXX, and use a new build folder.")
endif()

option(STEPWELL_CUDA "Build for the GPU too, if there is a CUDA Toolkit" ON)
option(STEPWELL_DISTRIBUTED "Build the distributed plugin, if there is MPI" ON)
option(STEPWELL_SANITIZE "Use AddressSanitizer and UBSan, without CUDA" OFF)
option(STEPWELL_TESTS "Build the tests" OFF)
option(STEPWELL_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)  # For these folders only, if another project has fetched them.
endif()
set(CMAKE_C_STANDARD 23)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(GNUInstallDirs)
include(cmake/StepwellPlugin.cmake)
include(cmake/Warnings.cmake)
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

if(STEPWELL_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
                      -Wno-maybe-uninitialized)  # With them, GCC sees it all over <regex>.
  add_link_options(-fsanitize=address,undefined)
endif()

set(STEPWELL_WITH_CUDA OFF)
if(STEPWELL_CUDA AND NOT STEPWELL_SANITIZE)
  stepwell_enable_cuda()
endif()

set(STEPWELL_WITH_MPI OFF)
if(STEPWELL_DISTRIBUTED)
  find_package(MPI COMPONENTS C)
  set(STEPWELL_WITH_MPI ${MPI_C_FOUND})
endif()

# The build tree has the layout of an installation, so the library finds its plugins in both.
set(STEPWELL_PLUGIN_FOLDER stepwell/plugins)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
# CMake pads a build RPATH with empty entries, which make the loader search the working directory.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)

add_subdirectory(runtime)
add_subdirectory(plugins)
add_subdirectory(apps)
include(cmake/Package.cmake)

if(STEPWELL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
