# The installed tree names no absolute path, so it can be moved.
include(CMakePackageConfigHelpers)

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/wavemeter)
set(pkgconfig_dir ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
set(rocclr_dir ${CMAKE_INSTALL_DATADIR}/wavemeter/rocclr)

install(TARGETS wavemeter_runtime EXPORT wavemeter
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} ${rocclr_dir})
install(FILES ${WAVEMETER_BRIDGE} TYPE LIB)
install(DIRECTORY include/wavemeter cpp/include/wavemeter TYPE INCLUDE)
install(DIRECTORY cpp/rocclr/ DESTINATION ${rocclr_dir})
install(DIRECTORY ocltst DESTINATION ${CMAKE_INSTALL_DATADIR}/wavemeter)

install(EXPORT wavemeter NAMESPACE wavemeter:: FILE wavemeter-targets.cmake
    DESTINATION ${config_dir})
configure_package_config_file(cpp/cmake/wavemeter-config.cmake.in wavemeter-config.cmake
    INSTALL_DESTINATION ${config_dir} PATH_VARS rocclr_dir
    NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(wavemeter-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES
    ${PROJECT_BINARY_DIR}/wavemeter-config.cmake ${PROJECT_BINARY_DIR}/wavemeter-config-version.cmake
    DESTINATION ${config_dir})

file(RELATIVE_PATH up_to_prefix /${pkgconfig_dir} /)
list(JOIN WAVEMETER_SYSTEM_LIBRARIES " -l" system_libraries)
configure_file(cpp/cmake/wavemeter.pc.in wavemeter.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/wavemeter.pc DESTINATION ${pkgconfig_dir})
