# A project of its own, which uses an installed Tilewright:
#   cmake -S examples/cpp -B build-examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-examples
cmake_minimum_required(VERSION 3.22)
project(TilewrightExamples LANGUAGES C CXX)

if(NOT TARGET Tilewright::tilewright)
  find_package(Tilewright 0.1 REQUIRED)
endif()

add_executable(linear_layer linear_layer.cc)
target_link_libraries(linear_layer PRIVATE Tilewright::tilewright)

add_executable(port_cublas port_cublas.c)
target_link_libraries(port_cublas PRIVATE Tilewright::tilewright)
if(PROJECT_IS_TOP_LEVEL)
  find_package(CUDAToolkit QUIET)
endif()
if(CUDAToolkit_FOUND)
  target_compile_definitions(port_cublas PRIVATE WITH_CUDA)
  target_link_libraries(port_cublas PRIVATE CUDA::cudart)
endif()
