"""`warpwise.jit`: kernels that are optimized, checked and compiled when they are first called."""
