"""`warpwise audit` of a repository beside `nvcc -c` of the same files, with as many processes each.

Only the `.cu` files that nvcc compiles are timed, because one that fails does so early. nvcc gets `-I` for each
folder that holds a header; warpwise gets no flags.
"""

import argparse
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from warpwise.verbs.discovery import discover
from warpwise.verbs.workers import processors


def timed(function):
    """The result, the seconds on the clock, and those that child processes worked."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    result = function()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return result, time.perf_counter() - start, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compiler(root, scratch):
    folders = sorted({path.parent for ending in ("h", "cuh", "hpp") for path in root.rglob(f"*.{ending}")})

    def compiles(numbered):
        number, file = numbered
        includes = [f"-I{folder}" for folder in (file.parent, *folders)]
        command = ["nvcc", "-c", "-std=c++17", "-arch=sm_90", *includes, str(file), "-o", f"{scratch}/{number}.o"]
        return subprocess.run(command, capture_output=True).returncode == 0

    return compiles


def compare(root, most, jobs):
    """The ratio of the times on the clock, or None if nvcc compiles nothing."""
    found = [file for file in discover([root], lambda path: False, sift=False) if file.suffix == ".cu"]
    tried = found[:: -(-len(found) // most)] if most and found else found
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(jobs) as pool:
        compiles = compiler(root, scratch)
        passed, *nvcc = timed(lambda: list(pool.map(compiles, enumerate(tried))))
        files = [file for file, ok in zip(tried, passed, strict=True) if ok]
        if not files:
            print(f"{root}: nvcc compiles none of {len(tried)} files")
            return None
        if files != tried:
            _, *nvcc = timed(lambda: list(pool.map(compiles, enumerate(files))))
    command = ["warpwise", "audit", "--skip-unrelated", "--format=json", f"--jobs={jobs}", *map(str, files)]
    done, *ours = timed(lambda: subprocess.run(command, stdout=subprocess.PIPE, check=True))
    report = json.loads(done.stdout)
    print(
        f"{root}: {len(files)} of {len(found)} files, {len(report['kernels'])} kernels audited and"
        f" {len(report['skipped'])} skipped, {jobs} at a time"
    )
    for label, theirs, mine in zip(("clock", "processor"), nvcc, ours, strict=True):
        print(f"  {label:10} nvcc {theirs:7.1f} s   audit {mine:7.1f} s   ratio {mine / theirs:.2f}", flush=True)
    return ours[0] / nvcc[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roots", metavar="DIR", type=Path, nargs="+")
    parser.add_argument("--most", metavar="N", type=int, help="take at most N files, evenly spread")
    parser.add_argument("--jobs", metavar="N", type=int, default=processors())
    options = parser.parse_args()
    if not shutil.which("nvcc"):
        sys.exit("this benchmark needs nvcc on PATH")
    ratios = [compare(root, options.most, options.jobs) for root in options.roots]
    return int(any(ratio is None or ratio >= 1 for ratio in ratios))


if __name__ == "__main__":
    sys.exit(main())
