# One library a folder. A folder may use only those that it names here.
tw_library(support fmt::fmt Threads::Threads)

# problem
tw_library(problem tw_support)

# ir
tw_library(ir tw_support)

# passes

# plan

# kernel

# emit

# ptx
tw_library(ptx tw_support)

# sim

# formats
tw_library(formats tw_problem nlohmann_json::nlohmann_json)

# runtime
tw_library(runtime tw_kernel tw_passes tw_emit tw_plan tw_sim tw_formats ${CMAKE_DL_LIBS})

# api
tw_library(api tw_runtime)
target_include_directories(tw_api PUBLIC ${PROJECT_SOURCE_DIR}/include)

# cli
