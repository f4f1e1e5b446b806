"""How the processor time of `audit` and `optimize` grows with a kernel's ops, and with its launch."""

import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import warpwise
from warpwise.ir.walk import walk
from warpwise.verbs.workers import collect_seldom

EXAMPLES = Path(__file__).parents[1] / "examples"
SIZES = (200, 2_000, 20_000)  # ops
MOST_GROWTH = 15  # for ten times the ops
MOST_SPREAD = 1.5  # between launches
# Each is repeated until the kernel is large enough.
PIECES = {
    "repeated loads": "s += a[i * 4 + {n} % 40];",
    "stores": "out[i + {n} * n] = a[i + {n} * n] * s;",
    "branches": "if (i + {n} < n) s += a[i + {n}];",
    "returns": "if (i == n + {n}) return; s += a[i + {n} * n];",
    "loops": "for (int j = 0; j < k; j++) s += a[i * k + j + {n}];",
}
VERBS = {"audit": warpwise.audit, "optimize": warpwise.optimize}
LAUNCH = {"block": 128, "grid": 8, "args": {"n": 1024, "k": 8}}


def source(piece, repeats):
    head = "__global__ void large(const float* a, float* out, float* sums, int n, int k) {"
    start = ["int i = blockIdx.x * blockDim.x + threadIdx.x;", "if (i >= n) return;", "float s = 1;"]
    return "\n".join([head, *start, *(piece.format(n=n) for n in range(repeats)), "sums[i] = s;", "}", ""])


def with_ops(path, piece, wanted):
    def ops(repeats):
        path.write_text(source(piece, repeats))
        return sum(1 for _ in walk(warpwise.load(path).kernels[0].descriptor.body.ops))

    path.write_text(source(piece, 10 * wanted // (ops(20) - ops(10))))
    return path


def seconds(verb, path, repeats=1, **launch):
    """Reading the file is part of it."""

    def once():
        started = time.process_time()
        verb(path, **launch)
        return time.process_time() - started

    return min(once() for _ in range(repeats))


def by_ops(names, folder):
    print(f"{'ops':26}", *(f"{size:>9}" for size in SIZES), f"{'growth':>16}")
    worst = 0
    for name in names:
        paths = [with_ops(folder / f"{size}.cu", PIECES[name], size) for size in SIZES]
        for label, verb in VERBS.items():
            times = [seconds(verb, path, 2 if path is paths[0] else 1, **LAUNCH) for path in paths]
            growth = [after / before for before, after in pairwise(times)]
            cells = [*(f"{each:8.2f}s" for each in times), *(f"{each:7.1f}x" for each in growth)]
            print(f"{name:16}{label:10}", *cells, flush=True)
            worst = max(worst, *growth)
    return worst <= MOST_GROWTH


def by_launch():
    sides = (1 << 8, 1 << 10, 1 << 12, 1 << 15)
    print(f"{'audit, threads':26}", *(f"{f'2^{2 * side.bit_length() - 2}':>9}" for side in sides))
    worst = 0
    for name, scalars in (("matmul", ("m", "n", "k")), ("transpose", ("width", "height"))):
        launches = [{"block": "16,16", "grid": (n // 16, n // 16), "args": dict.fromkeys(scalars, n)} for n in sides]
        # In turns, so that a spell of load on the machine slows every size alike.
        turns = [[seconds(warpwise.audit, EXAMPLES / f"{name}.cu", **launch) for launch in launches] for _ in range(5)]
        times = [min(column) for column in zip(*turns, strict=True)]
        print(f"{name:26}", *(f"{each:8.3f}s" for each in times), flush=True)
        worst = max(worst, max(times) / min(times))
    return worst <= MOST_SPREAD


if __name__ == "__main__":
    collect_seldom()  # as the command does
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not all([by_launch(), by_ops(sys.argv[1:] or PIECES, Path(scratch))]))
