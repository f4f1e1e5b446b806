"""Kernels as Numba users write them. warpwise reads this file, and Numba's simulator imports it."""

import math

import numpy as np
from numba import cuda, float32, int32

TILE = 4
BLOCK = 16
TAPS = np.array([0.25, 0.5, 0.25], dtype=np.float32)
PARTICLE = np.dtype([("position", np.float32, (2,)), ("speed", np.float32), ("hits", np.int32)])


@cuda.jit
def saxpy(alpha, x, y):
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        y[i] += alpha * x[i]


@cuda.jit
def tiled_matmul(a, b, c):
    left = cuda.shared.array(shape=(TILE, TILE), dtype=float32)
    right = cuda.shared.array((TILE, TILE), float32)
    x, y = cuda.grid(2)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    total = 0.0
    for tile in range((a.shape[1] + TILE - 1) // TILE):
        k = tile * TILE
        left[ty, tx] = a[y, k + tx] if y < a.shape[0] and k + tx < a.shape[1] else 0
        right[ty][tx] = b[k + ty][x] if x < b.shape[1] and k + ty < b.shape[0] else 0
        cuda.syncthreads()
        for j in range(TILE):
            total += left[ty, j] * right[j, tx]
        cuda.syncthreads()
    if y < c.shape[0] and x < c.shape[1]:
        c[y, x] = total


@cuda.jit
def block_sum(values, total):
    partial = cuda.shared.array(BLOCK, int32)
    t, i = cuda.threadIdx.x, cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
    partial[t] = values[i] if i < len(values) else 0
    cuda.syncthreads()
    step = cuda.blockDim.x // 2
    while step > 0:
        if t < step:
            partial[t] += partial[t + step]
        cuda.syncthreads()
        step //= 2
    if t == 0:
        cuda.atomic.add(total, 0, partial[0])


@cuda.jit
def smooth(signal, out):
    taps = cuda.const.array_like(TAPS)
    i = cuda.grid(1)
    if not 1 <= i < signal.shape[0] - 1:
        return
    total = float32(0)
    for k in range(-1, 2):
        total += taps[k + 1] * signal[i + k]
    out[i] = total


@cuda.jit
def signs(a, b, out):
    i = cuda.grid(1)
    if i < a.size:
        out[i, 0] = a[i] // b[i]
        out[i, 1] = a[i] % b[i]
        out[i, 2] = a[i - 3] + a[-1]
        out[i, 3] = a[(i - 5) % a.size] + (i - 7) // 2
        out[i, -1] = (a[i] >> 1) ^ (b[i] << 2) & ~i


@cuda.jit
def histogram(values, counts, extremes):
    i = cuda.grid(1)
    if i < values.size:
        cuda.atomic.add(counts, (i % 2, int(abs(values[i]) * 3) % counts.shape[1]), 1)
        cuda.atomic.max(extremes, 0, values[i])
        cuda.atomic.min(extremes, 1, values[i])


@cuda.jit
def advance(particles, dt):
    i = cuda.grid(1)
    if i < particles.shape[0]:
        p = particles[i]
        p["position"][0] += p["speed"] * dt
        if p["position"][0] > p["position"][1]:
            particles[i]["hits"] += 1


@cuda.jit(device=True)
def escape_time(x, y, limit=20):
    re = im = 0.0
    for step in range(limit):
        re, im = re**2 - im**2 + x, 2 * re * im + y
        if re * re + im * im >= 4:
            return step
    return -1


@cuda.jit
def mandelbrot(image):
    rows, columns = image.shape
    x, y = cuda.grid(2)
    if x < columns and y < rows:
        image[y, x] = escape_time(3 * x / columns - 2, 2 * y / rows - 1)


@cuda.jit
def sort_rows(table, out):
    row = cuda.grid(1)
    if row >= table.shape[0]:
        return
    mine = cuda.local.array(5, dtype=np.float32)
    for at, value in enumerate(table[row]):
        j = at
        while j > 0 and mine[j - 1] > value:
            mine[j] = mine[j - 1]
            j -= 1
        mine[j] = value
    target = out[row, 1:]
    for j in range(len(target) - 1, -1, -1):
        target[j] = mine[j]


@cuda.jit(device=True)
def find(table, wanted):
    for row in range(table.shape[0]):
        for column in range(table.shape[1]):
            if table[row, column] < 0:
                continue
            if table[row, column] == wanted:
                return row, column
            if table[row, column] > 7:
                break
    return -1, -1


@cuda.jit
def search(table, out):
    i = cuda.grid(1)
    if i >= len(out) or table[0, 0] == i:
        return
    out[i, 0], out[i, 1] = find(table, i)


@cuda.jit
def functions(x, out):
    i = cuda.grid(1)
    if i < x.size:
        v = x[i]
        out[0, i] = math.sqrt(abs(v)) + math.exp(-v * v) + math.sin(math.pi * v)
        out[1, i] = math.floor(v) + math.atan2(v, 2) + round(v * 3)
        out[2, i] = min(max(v, -0.5), 0.5) + math.log1p(math.fabs(v)) + abs(v) ** 1.5
        out[3, i] = v % 0.75 + v // -0.3 + (0 if math.isnan(v) else v**-2)


@cuda.jit
def spmv(starts, columns, values, x, y):
    row = cuda.grid(1)
    if row < y.size:
        total = 0
        for at in range(starts[row], starts[row + 1]):
            total += values[at] * x[columns[at]]
        y[row] = total


@cuda.jit
def permute(volume, out):
    x, y, z = cuda.grid(3)
    if x < volume.shape[2] and y < volume.shape[1] and z < volume.shape[0]:
        out[x, z, y] = volume[z][y, x] + volume.ndim + volume.size


@cuda.jit
def collatz(steps):
    i = cuda.grid(1)
    n, count = i + 1, 0
    while True:
        if n == 1:
            break
        count += 1
        if n % 2:
            n = 3 * n + 1
            continue
        n //= 2
    steps[i] = count
