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

# api

# cli
