# problem

# ir

# passes

# plan

# kernel

# emit

# ptx
tw_test(ptx tw_ptx)

# sim

# formats

# runtime

# api

# cli
