"""The back end for real GPUs, on CuPy. It is internal, and loads when a GPU is first asked for."""
