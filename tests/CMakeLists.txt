# problem
tw_test(problem tw_problem)

# ir

# passes

# plan

# kernel

# emit

# ptx
tw_test(ptx tw_ptx)

# sim

# formats
tw_test(formats tw_formats)

# runtime

# api

# cli
tw_test(cli tw_formats nlohmann_json::nlohmann_json)
target_compile_definitions(cli_test PRIVATE TW_PROGRAM="$<TARGET_FILE:tilewright_cli>")
add_dependencies(cli_test tilewright_cli)
