# The program, the shared library with its headers, and a CMake package. All paths in them are relative.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# A shared fmt travels with the package, in a folder that only our binaries search.
set(private_libraries ${CMAKE_INSTALL_LIBDIR}/tilewright)
get_target_property(fmt_type fmt::fmt TYPE)
get_target_property(fmt_imported fmt::fmt IMPORTED)
if(fmt_imported AND fmt_type STREQUAL "SHARED_LIBRARY")
  install(IMPORTED_RUNTIME_ARTIFACTS fmt::fmt LIBRARY DESTINATION ${private_libraries})
endif()
file(RELATIVE_PATH from_program ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tilewright_cli PROPERTIES INSTALL_RPATH $ORIGIN/${from_program}/tilewright)
set_target_properties(tilewright PROPERTIES INSTALL_RPATH $ORIGIN/tilewright)

install(TARGETS tilewright_cli)
install(TARGETS tilewright_cuda tilewright_cublas tilewright_dropin LIBRARY DESTINATION ${private_libraries})
install(TARGETS libcudart.so.12 libcudart.so.13 libcuda.so.1 LIBRARY DESTINATION ${private_libraries}/cuda)
install(TARGETS tilewright EXPORT Tilewright INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
include(cmake/Licences.cmake)
install(DIRECTORY ${licences} TYPE DOC)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/Tilewright)
write_basic_package_version_file(TilewrightConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT Tilewright FILE TilewrightConfig.cmake NAMESPACE Tilewright:: DESTINATION ${package})
install(FILES ${PROJECT_BINARY_DIR}/TilewrightConfigVersion.cmake DESTINATION ${package})

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME tilewright-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
include(CPack)
