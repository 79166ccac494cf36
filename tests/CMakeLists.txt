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
