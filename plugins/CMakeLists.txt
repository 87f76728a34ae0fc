set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/${STEPWELL_PLUGIN_FOLDER})

set(plugins dense gather numerics optim sampling)
if(STEPWELL_WITH_MPI)
  list(APPEND plugins distributed)
endif()

foreach(plugin ${plugins})
  add_subdirectory(${plugin})
  add_dependencies(stepwell ${plugin})
  install(TARGETS ${plugin} DESTINATION ${CMAKE_INSTALL_LIBDIR}/${STEPWELL_PLUGIN_FOLDER})
endforeach()
