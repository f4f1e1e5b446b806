"""Threads that are neighbours in x work on different rows, so a warp's accesses lie a whole row apart."""

import numpy as np
from numba import cuda, float32

N = 1024
TILE = 16


@cuda.jit
def matmul(a, b, c):
    row, col = cuda.grid(2)
    if row < c.shape[0] and col < c.shape[1]:
        total = float32(0)
        for k in range(a.shape[1]):
            total += a[row, k] * b[k, col]
        c[row, col] = total


if __name__ == "__main__":
    a = cuda.to_device(np.random.rand(N, N).astype(np.float32))
    b = cuda.to_device(np.random.rand(N, N).astype(np.float32))
    c = cuda.device_array((N, N), np.float32)
    matmul[(N // TILE, N // TILE), (TILE, TILE)](a, b, c)
