import os

# Host arrays go to the simulator even beside a GPU. Arrays that are on a GPU always run there.
os.environ["TILEWRIGHT_DEVICE"] = "sim"
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
