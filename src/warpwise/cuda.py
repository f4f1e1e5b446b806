"""For kernels where Numba is not installed: after `from warpwise import cuda`, they can use `cuda.grid` and its kin."""

from warpwise.jit.decorator import jit

__all__ = ["jit"]


def __getattr__(name: str) -> object:
    raise AttributeError(f"`warpwise.cuda.{name}` has a meaning only inside a kernel")
