"""Kernels that stand on their own, each with a manifest for the host: CUDA for NVRTC, OpenCL C and WGSL."""
