"""How far an index from memory can go. Launchers test overlap by it, and the check does not run them."""

from random import Random

import numpy as np
import pytest
from sources import X, kernel, result_of

from warpwise.analysis.syntax.bounds import Ranges
from warpwise.hardware.gpus import DEFAULT_GPU, find_gpu
from warpwise.ir.launch import Launch
from warpwise.rewrite.goal import Goal
from warpwise.search.build import CANONICAL, Builder
from warpwise.search.subject import Subject

PARAMETERS = (
    "const unsigned char* byte, const short* small, const int* word, const unsigned* bits, long long* out, int n"
)
THREADS = 512


def claimed(before, index, n=50, more=""):
    """Both ends, or None where there are none or their tests fail."""
    file = kernel(PARAMETERS + more, X, f"{before} out[{index}] = 1;")
    goal = Goal(Launch((1, 1, 1), (THREADS, 1, 1), {"n": n}), find_gpu(DEFAULT_GPU))
    nest = Builder(Subject(file, file.kernels[0]), goal).nest(CANONICAL)
    (store,) = (each for each in nest.accesses if each.writes)
    ranges, program = Ranges(nest.axes, nest.accesses, nest.program), nest.program
    if not (ends := ranges.of(store.index, store.scope)) or not nest.holds(*ranges.requires):
        return None
    return tuple(program.value(program.atoms.expression(end, "long long")) for end in ends)


@pytest.mark.parametrize(
    ("before", "index", "ends"),
    [
        ("", "byte[x]", (0, 255)),
        ("uchar4 p = pixel[x];", "256 + p.y", (256, 511)),
        ("", "bits[x] >> 24", (0, 255)),
        ("", "word[x] & (n - 1)", (0, 49)),
        ("", "bits[x] % n", (0, 49)),
        ("", "word[x] % n", (-49, 49)),
        ("int bin = min(n - 1, max(word[x], 0));", "bin", (0, 49)),
        ("int at = word[x] - 97; if (at >= 0 && 26 > at)", "at / 4", (0, 6)),
        ("unsigned at = word[x]; if (at < n)", "at", (0, 49)),
        ("int last = min(4 * x + 4, n); for (int j = 4 * x; j < last; j++)", "j", (0, 49)),
        ("", "word[x]", None),
        ("", "min(word[x], n)", None),
        ("int at = word[x]; if (at < n)", "at", None),
        ("int at = word[x]; if (at >= 0u && at < n)", "at", None),
        ("unsigned at = byte[x] - 9;", "at", None),
        ("int at = byte[x]; if (n > 3) at = word[x];", "at", None),
    ],
)
def test_an_index_is_limited_by_its_type_masks_clamps_and_guards(before, index, ends):
    assert claimed(before, index, more=", const uchar4* pixel") == ends


@pytest.mark.parametrize(("before", "index"), [("", "word[x] & n"), ("unsigned at = bits[x]; if (at < n)", "at")])
def test_a_negative_mask_or_bound_limits_nothing(before, index):
    assert claimed(before, index, n=-2) is None


def random_value(random, depth):
    if not depth:
        return random.choice(["byte[x]", "small[x]", "word[x]", "bits[x]"])
    form = random.choice(
        ["({} & {})", "({} % {})", "({} / {})", "({} >> 3)", "min({}, {})", "max({1}, {0})", "({} - {})", "({2}){0}"]
    )
    steady = random.choice(["7", "200u", "n", "(n - 1)", "70000"])
    return form.format(random_value(random, depth - 1), steady, random.choice(["int", "unsigned", "short"]))


def test_no_run_leaves_the_limits():
    random, data, limited = Random(0), np.random.default_rng(0), 0
    types = {"byte": np.uint8, "small": np.int16, "word": np.int32, "bits": np.uint32}
    # Shifted, so that small values are as common as large ones.
    args = {
        name: (data.integers(-(2**31), 2**31, THREADS) >> data.integers(0, 32, THREADS)).astype(type)
        for name, type in types.items()
    }
    for _ in range(150):
        type, n = random.choice(["int", "unsigned", "long long"]), random.choice([50, 50, 300, -3])
        guard = random.choice(["", "", "if (at < n)", "if (at >= 0 && at <= 99)", "if (at > 3u && n > at)"])
        before = f"{type} at = {random_value(random, random.randint(1, 3))}; {guard}"
        if ends := claimed(before, "at", n):
            text = f"__global__ void k({PARAMETERS}) {{ {X} {before} out[x] = at; }}"
            seen = result_of(text, "out", 1, THREADS, **args, out=np.full(THREADS, ends[0], np.int64), n=n)
            assert ((seen == ends[0]) | ((ends[0] <= seen) & (seen <= ends[1]))).all(), (before, n, ends)
            limited += 1
    assert limited > 50
