# What the Python package carries: the extension, the program, and the libraries of `check --` and `exec`.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME python)
install(TARGETS _core DESTINATION tilewright)

include(cmake/Licences.cmake)
tw_licence(nanobind ${NB_DIR}/LICENSE ${NB_DIR}-*.dist-info/licenses/*)
tw_licence(robin_map ${NB_DIR}/ext/robin_map/include/tsl/robin_map.h)  # Which nanobind holds.
install(DIRECTORY ${licences}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses)

if(TARGET tilewright_cli)
  set_target_properties(tilewright_cli PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
  install(TARGETS tilewright_cli DESTINATION tilewright/bin)
  install(TARGETS tilewright_cuda tilewright_cublas tilewright_dropin DESTINATION tilewright/lib)
  install(TARGETS libcudart.so.12 libcudart.so.13 libcuda.so.1 DESTINATION tilewright/lib/cuda)
  # auditwheel copies these two into the wheel, and leaves zlib to the system.
  tw_library_licence(zstd libzstd1)
  tw_library_licence(lz4 liblz4-1)
endif()
