# problem
tw_test(problem tw_problem)

# ir
tw_test(ir tw_ir)

# passes
tw_test(passes tw_passes)

# plan

# kernel

# emit
tw_test(emit tw_runtime ${CMAKE_DL_LIBS})

# ptx
tw_test(ptx tw_ptx)

# sim
tw_test(sim tw_sim)
tw_test(mutation tw_runtime)

# formats
tw_test(formats tw_formats)

# runtime
add_library(tw_cases STATIC cases/case.cc cases/random_cases.cc)
target_include_directories(tw_cases PUBLIC .)
target_link_libraries(tw_cases PUBLIC tw_api GTest::gtest)
target_compile_options(tw_cases PRIVATE -O0)
tw_test(runtime tw_cases)

add_library(stand_in SHARED stand_in/devices.cc stand_in/kernels.cc)
target_include_directories(stand_in PUBLIC .)
target_link_libraries(stand_in PRIVATE tw_sim)
target_compile_options(stand_in PRIVATE -O0)
set_target_properties(stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY stand_in)
set(on_stand_in "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:stand_in>;TILEWRIGHT_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache")
tw_test(driver tw_cases stand_in)

tw_test(gpu tw_cases)
add_test(NAME gpu_test_on_stand_in COMMAND gpu_test --gtest_filter=-Every/*:*SameBitsForEveryPreset:Huge.*)
set_tests_properties(gpu_test_on_stand_in PROPERTIES ENVIRONMENT "${on_stand_in}")

# api
tw_test(api tilewright tw_problem)
add_library(sgemm MODULE blas/sgemm.cc)
target_link_libraries(sgemm PRIVATE tilewright)
add_test(NAME blas_test COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/blas/run.sh $<TARGET_FILE:sgemm>)
set_tests_properties(blas_test PROPERTIES SKIP_RETURN_CODE 77)
add_test(NAME package_test COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/run.sh ${PROJECT_BINARY_DIR})
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/cpp examples)

# cli
tw_test(cli tw_formats nlohmann_json::nlohmann_json)
target_compile_definitions(cli_test PRIVATE TW_PROGRAM="$<TARGET_FILE:tilewright_cli>"
                                            TW_STAND_IN="$<TARGET_FILE_DIR:stand_in>")
add_dependencies(cli_test tilewright_cli stand_in)
