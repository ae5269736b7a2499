"""What the compiler works on: recorded graphs, its own nodes, and kernels."""

from rushlight._compiler.ir.nodes import *
