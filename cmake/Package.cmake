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
install(DIRECTORY configs plugins/template apps/char_gpt apps/cuda_trainer docs
        DESTINATION ${CMAKE_INSTALL_DATADIR}/stepwell)

# `cpack` in the build folder makes a .deb and a .tar.gz.
if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB TGZ)
  set(CPACK_PACKAGE_CONTACT "The Stepwell project")
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Everything in a training step except the model")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS librandom123-dev)  # The kit's headers include it.
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  include(CPack)
endif()
