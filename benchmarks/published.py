"""The cost model beside times that others measured, for kernels of the same kinds in published.cu."""

import statistics
from pathlib import Path

import warpwise

LADDER = {"naive": 32, "coalesced": 32, "tiles_32": 32, "registers_1d": 64, "registers_2d": 128}  # outputs per side
THREADS = {"registers_1d": 512, "registers_2d": 256}
# GFLOP/s on each rung, for matrices of 4096 x 4096.
CLIMBS = {
    "a6000": (309, 1987, 2980, 8475, 15972),  # github.com/siboehm/SGEMM_CUDA
    "a100": (880, 2630, 5020, 10830, 14560),  # github.com/SwayamInSync/SGEMM-Worklog
    "rtx3090": (278, 1722, 2662, 8913, 13025),  # github.com/leimao/CUDA-GEMM-Optimization
}
# Milliseconds on an RTX 3070, for 1024 x 1024: github.com/yetanothertechblog/kernel_practice, 03_matmul/RESULTS.md
BLOCKS = ((32, 8), (16, 16), (8, 32))
BY_BLOCK = {"naive": (14.29, 7.02, 3.94), "coalesced": (1.51, 1.74, 2.17)}


def measurements():
    """Kernel, card, block, grid, size, and seconds."""
    for name, times in BY_BLOCK.items():
        for block, milliseconds in zip(BLOCKS, times, strict=True):
            yield name, "rtx3070", block, (1024 // block[0], 1024 // block[1]), 1024, milliseconds / 1e3
    for gpu, rates in CLIMBS.items():
        for (name, side), rate in zip(LADDER.items(), rates, strict=True):
            yield name, gpu, THREADS.get(name, (32, 32)), (4096 // side,) * 2, 4096, 2 * 4096**3 / (rate * 1e9)
    # yencal.github.io/gpu-matrix-transpose-optimization
    yield "transpose", "h100", (32, 32), (256, 256), 8192, 8 * 8192**2 / 475e9


def main():
    file, errors = warpwise.load(Path(__file__).with_suffix(".cu")), []
    print(f"{'':33}{'published ms':>13}{'predicted':>10}")
    for name, gpu, block, grid, n, seconds in measurements():
        audit = warpwise.audit(file, kernel=name, gpu=gpu, block=block, grid=grid, args={"n": n})
        predicted = audit.kernels[0].predicted.seconds
        errors.append(abs(predicted / seconds - 1))
        print(f"{name:14}{gpu:9}{block!s:10}{seconds * 1e3:13.2f}{predicted * 1e3:10.2f}{predicted / seconds:7.2f}x")
    print(f"off by {statistics.median(errors):.0%} at the median of {len(errors)}")


if __name__ == "__main__":
    main()
