find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)

# The trainer without its command line, which the benchmarks and tests use too.
file(GLOB_RECURSE trainer_sources CONFIGURE_DEPENDS stepwell/*.cpp)
list(FILTER trainer_sources EXCLUDE REGEX "/main.cpp$")
add_library(stepwell_trainer STATIC ${trainer_sources})
target_include_directories(stepwell_trainer PUBLIC stepwell)
target_link_libraries(stepwell_trainer
  PUBLIC stepwell::stepwell fmt::fmt nlohmann_json::nlohmann_json PRIVATE ZLIB::ZLIB ${CSV_LIBRARY})

file(GLOB bench_sources CONFIGURE_DEPENDS bench/*.cpp)
add_executable(stepwell_cli stepwell/main.cpp ${bench_sources})
target_include_directories(stepwell_cli PRIVATE bench)
target_compile_definitions(stepwell_cli PRIVATE STEPWELL_VERSION="${PROJECT_VERSION}")
target_link_libraries(stepwell_cli PRIVATE stepwell_trainer CLI11::CLI11)
file(RELATIVE_PATH to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(stepwell_cli PROPERTIES
  OUTPUT_NAME stepwell INSTALL_RPATH "$ORIGIN/${to_library};$ORIGIN/../lib")
install(TARGETS stepwell_cli)
