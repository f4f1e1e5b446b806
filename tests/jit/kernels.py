"""Plain functions, so that each test can pass them to `jit` with its own options."""

import numpy as np

from warpwise import cuda

RANDOM = np.random.default_rng(0)
PARTICLE = np.dtype([("position", "f4", 2), ("speed", "f4", 2), ("steps", "i4")], align=True)
SAXPY = """
extern "C" __global__ void saxpy(float alpha, const float* x, int n, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += alpha * x[i];
}
"""


def whole(*shape, dtype=np.float32):
    """Small whole numbers, whose sums and products are exact in any order and with any FMA."""
    return RANDOM.integers(-4, 5, shape).astype(dtype)


def particles(count):
    records = np.zeros(count, PARTICLE)
    records["position"], records["speed"] = whole(count, 2), whole(count, 2)
    return records


def add(x, y, out):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = x[i] + y[i]


def scale(x, factor):
    i = cuda.grid(1)
    if i < x.size:
        x[i] *= factor


def transpose(a, out):
    x, y = cuda.grid(2)
    if y < a.shape[0] and x < a.shape[1]:
        out[x, y] = a[y, x]


def matmul(a, b, c):
    row, col = cuda.grid(2)
    if row < c.shape[0] and col < c.shape[1]:
        total = np.float32(0)
        for k in range(a.shape[1]):
            total += a[row, k] * b[k, col]
        c[row, col] = total


def row_sums(a, out):
    row = cuda.grid(1)
    if row < a.shape[0]:
        for k in range(a.shape[1]):
            out[row] += a[row, k]


def step(p):
    i = cuda.grid(1)
    if i < p.size:
        p[i].position[0] += p[i].speed[0]
        p[i].position[1] += p[i].speed[1]
        p[i].steps += 1
