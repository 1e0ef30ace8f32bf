# cmake --install, the package that find_package reads, and the .deb that cpack makes.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS moesim)
if(MOESIM_CALIBRATE)
  install(TARGETS moesim-calibrate)
endif()
install(DIRECTORY scenarios DESTINATION ${CMAKE_INSTALL_DATADIR}/moesim)
install(PROGRAMS scripts/record_routing.py scripts/convert_counts.py
        DESTINATION ${CMAKE_INSTALL_DATADIR}/moesim/scripts)
install(DIRECTORY docs/ TYPE DOC)

list(TRANSFORM moesim_libraries PREPEND moesim_ OUTPUT_VARIABLE targets)
install(TARGETS ${targets} EXPORT moesim-targets)
install(DIRECTORY ${moesim_libraries} DESTINATION include/moesim FILES_MATCHING PATTERN *.hpp
        REGEX "/(catalog|profiles|kernels)$" EXCLUDE)
# Released headers that have since moved, at their old paths.
install(DIRECTORY compat/ DESTINATION include/moesim FILES_MATCHING PATTERN *.hpp)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/moesim)
write_basic_package_version_file(moesim-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT moesim-targets NAMESPACE moesim:: DESTINATION ${package_folder})
install(FILES cmake/moesim-config.cmake ${PROJECT_BINARY_DIR}/moesim-config-version.cmake
        DESTINATION ${package_folder})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The moesim project")
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Simulator of Mixture-of-Experts serving clusters")
  set(CPACK_PACKAGE_DESCRIPTION "Predicts latency, throughput and cost, and compares purchase plans.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  include(CPack)
endif()
