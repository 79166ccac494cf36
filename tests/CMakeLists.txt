# problem

# ir

# passes

# plan

# kernel

# emit

# ptx

# sim

# formats

# runtime

# api

# cli
