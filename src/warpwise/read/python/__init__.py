"""Reads Numba's CUDA kernels from their syntax trees. A file is never imported or run, and Numba is not needed."""

from warpwise.read.python.arguments import ArgumentType, launch_scalars, type_of
from warpwise.read.python.reader import read_for_call, read_function, read_live, read_python

__all__ = ["ArgumentType", "launch_scalars", "read_for_call", "read_function", "read_live", "read_python", "type_of"]
