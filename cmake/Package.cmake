# What `cmake --install` adds so that find_package(stepwell) works.

include(CMakePackageConfigHelpers)

set(folder ${CMAKE_INSTALL_LIBDIR}/cmake/stepwell)
configure_package_config_file(cmake/stepwellConfig.cmake.in stepwellConfig.cmake
                              INSTALL_DESTINATION ${folder})
write_basic_package_version_file(stepwellConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT stepwell NAMESPACE stepwell:: FILE stepwellTargets.cmake DESTINATION ${folder})
install(FILES ${PROJECT_BINARY_DIR}/stepwellConfig.cmake ${PROJECT_BINARY_DIR}/stepwellConfigVersion.cmake
              cmake/StepwellPlugin.cmake
        DESTINATION ${folder})
install(DIRECTORY configs DESTINATION ${CMAKE_INSTALL_DATADIR}/stepwell)
