"""Times every example on a GPU: plain, with `__restrict__`, hand-tuned, and as warpwise rewrites it.

Needs nvcc and CuPy. Each version must first give the plain kernel's bits. Writes gpu.json and gpu.svg.
"""

import argparse
import datetime
import json
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import on_cuda
from cases import CASES
from chart import chart
from variants import variants

BY_NAME = {case.name: case for case in CASES}


def prepare(gpu, scratch, name):
    return variants(BY_NAME[name], BY_NAME[name].full, gpu, scratch)


def build(architecture, scratch, job):
    name, source, contract = job
    return on_cuda.build(source, name, scratch, architecture, contract)


def ceiling(case, arguments):
    """cuBLAS in FP32 for a product of matrices; else a device copy that moves as many bytes as the buffers hold."""
    import cupy

    buffers = [arg for arg in arguments if isinstance(arg, cupy.ndarray)]
    if case.name == "matmul":
        m, n, k = case.full
        a, b, c = (buffer.reshape(shape) for buffer, shape in zip(buffers, ((m, k), (k, n), (m, n)), strict=True))
        return "cuBLAS", on_cuda.seconds(lambda: cupy.matmul(a, b, out=c))
    source = cupy.zeros(sum(buffer.nbytes for buffer in buffers) // 2, np.uint8)
    target = cupy.empty_like(source)
    return "copy", on_cuda.seconds(lambda: target.data.copy_from_device_async(source.data, source.nbytes))


def measure(case, versions, libraries):
    import cupy

    grid, _ = case.shape(case.full)
    given = [arg if isinstance(arg, np.generic) else cupy.asarray(arg) for arg in case.arguments(case.full).values()]
    rows, expected = {}, None
    for version in versions:
        arguments = [arg.copy() for arg in given]
        on_cuda.launcher(libraries[case.name, version.source, False], grid, case.block, arguments)()
        bits = [arg.view(np.uint32).copy() for arg in arguments if isinstance(arg, cupy.ndarray)]
        expected = expected or bits
        same = all(bool((got == wanted).all()) for got, wanted in zip(bits, expected, strict=True))
        taken = on_cuda.seconds(
            on_cuda.launcher(libraries[case.name, version.source, True], grid, case.block, arguments)
        )
        rows[version.name] = {"seconds": taken, "predicted_seconds": version.predicted_seconds, "same_bits": same}
    name, taken = ceiling(case, given)
    return rows | {name: {"seconds": taken, "predicted_seconds": None, "same_bits": True}}


def show(name, rows):
    for version, row in rows.items():
        predicted = f"{row['predicted_seconds'] * 1e3:9.3f}" if row["predicted_seconds"] else f"{'':9}"
        gain, verdict = rows["plain"]["seconds"] / row["seconds"], "" if row["same_bits"] else "  WRONG BITS"
        print(f"{name:14}{version:14}{row['seconds'] * 1e3:9.3f}{predicted}{gain:9.2f}x{verdict}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="KERNEL", help="only these examples")
    parser.add_argument("--gpu", default="h100", help="the card to optimize and predict for")
    parser.add_argument("--out", type=Path, default=Path(), help="where the results go")
    args = parser.parse_args()
    names = [name for name in BY_NAME if name in args.names or not args.names]
    with tempfile.TemporaryDirectory() as folder:
        # The workers start before CUDA does, which does not survive a fork.
        with ProcessPoolExecutor() as pool:
            versions = dict(zip(names, pool.map(partial(prepare, args.gpu, Path(folder)), names), strict=True))
            jobs = list(
                {(name, v.source, contract) for name in names for v in versions[name] for contract in (True, False)}
            )
            libraries = dict(zip(jobs, pool.map(partial(build, "native", Path(folder)), jobs), strict=True))
        import cupy

        card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
        print(f"{card:28}{'ms':>9}{'predicted':>10}{'gain':>9}")
        results = {}
        for name in names:
            results[name] = measure(BY_NAME[name], versions[name], libraries)
            show(name, results[name])
    rows = [row for kernel in results.values() for row in kernel.values()]
    errors = [abs(row["predicted_seconds"] / row["seconds"] - 1) for row in rows if row["predicted_seconds"]]
    print(f"the cost model is off by {statistics.median(errors):.0%} at the median")
    record = {"card": card, "date": datetime.date.today().isoformat(), "kernels": results}
    (args.out / "gpu.json").write_text(json.dumps(record, indent=1) + "\n")
    (args.out / "gpu.svg").write_text(chart(record))
    return int(not all(row["same_bits"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
