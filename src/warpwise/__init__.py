"""A memory optimizer for GPU kernels."""
