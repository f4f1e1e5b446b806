"""The processor time of `warpwise audit` on a repository, beside that of `nvcc -c` on the same files.

Only the `.cu` files that nvcc compiles count, because one that fails does so early. The audit also takes the headers
with kernels that they include. nvcc gets `-I` for each folder that holds a header; warpwise gets no flags.
"""

import argparse
import json
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from warpwise.read.cuda.project import project_of
from warpwise.verbs.discovery import discover


def timed(command):
    """The finished process, and the seconds that it and its children worked."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(command, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return done, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compile_times(root, files):
    folders = sorted({path.parent for ending in ("h", "cuh", "hpp") for path in root.rglob(f"*.{ending}")})
    seconds = {}
    with tempfile.TemporaryDirectory() as scratch:
        for file in files:
            includes = [f"-I{folder}" for folder in (file.parent, *folders)]
            done, taken = timed(["nvcc", "-c", "-std=c++17", "-arch=sm_90", *includes, file, "-o", f"{scratch}/out.o"])
            if done.returncode == 0:
                seconds[file] = taken
    return seconds


def compare(root, most):
    """The audit's time over nvcc's, or None if nvcc compiles nothing."""
    found = discover([root], lambda path: False, sift=False)
    units = [file for file in found if file.suffix == ".cu"]
    tried = units[:: -(-len(units) // most)] if most and units else units
    if not (compiled := compile_times(root, tried)):
        print(f"{root.name}: nvcc compiles none of {len(tried)} files")
        return None
    headers = [file for file in found if not compiled.keys().isdisjoint(project_of(file).users(file))]
    done, ours = timed(["warpwise", "audit", "--skip-unrelated", "--format=json", "--jobs=1", *compiled, *headers])
    done.check_returncode()
    report, theirs = json.loads(done.stdout), sum(compiled.values())
    print(
        f"{root.name}: {len(compiled)} of {len(units)} files and {len(headers)} headers,"
        f" {len(report['kernels'])} kernels audited and {len(report['skipped'])} skipped\n"
        f"  nvcc {theirs:.1f} s   audit {ours:.1f} s   ratio {ours / theirs:.2f}",
        flush=True,
    )
    return ours / theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roots", metavar="DIR", type=Path, nargs="+")
    parser.add_argument("--most", metavar="N", type=int, help="take at most N files, evenly spread")
    options = parser.parse_args()
    if not shutil.which("nvcc"):
        sys.exit("this benchmark needs nvcc on PATH")
    ratios = [compare(root.resolve(), options.most) for root in options.roots]
    return int(any(ratio is None or ratio >= 1 for ratio in ratios))


if __name__ == "__main__":
    sys.exit(main())
