"""A loop that does not end is named, and a long one that does end is left to run."""

import pytest
from simulate.kernels import kernel, launch

from warpwise.limits import MOST_STEPS
from warpwise.simulate.faults import FaultKind
from warpwise.simulate.run import simulate


def run(loop, **options):
    looping = kernel("int* out, int* flags, int n", "int i = 0, s = 0;", loop, "out[t] = s;")
    return simulate(looping, launch(n=5000), **options)


@pytest.mark.parametrize(
    "loop",
    [
        "while (i < n) s += t;",
        "while (true) out[t] = s++;",
        "while (flags[t] < 100) s++;",
        "for (unsigned char c = 0; c < n; c++) s++;",
        "while (true) { if (t < 7 && i++ > 3) break; s++; }",
        "for (unsigned j = 0; j != 1; j += 2) s += j;",
        "for (unsigned j = n + t; j >= 0; j--) { if (j % 2) continue; s++; }",
        "while (i != n) { s += i; i += 3 + 3 * t; }",
        "for (long long j = 0; j < n; j--) for (int c = 0; c < 2; c++) s += c;",
    ],
)
def test_an_endless_loop_is_named_long_before_the_fuel_runs_out(loop):
    done = run(loop)
    assert (done.fault.kind, done.fault.lines) == (FaultKind.OUT_OF_FUEL, (3,))
    assert done.steps < MOST_STEPS / 100


@pytest.mark.parametrize(
    "loop",
    [
        "for (; i < n; i++) s++;",
        "for (unsigned j = 0; j != 1; j += 2) if (++s == n) break;",
        "for (out[t] = 0; out[t] < n; out[t]++) s++;",
        "for (int j = 0; i < n; j++, s++) if (j == n - 1) i = n;",
        "for (int step = 0; i < n; i += step) step = ++s == n ? n : 0;",
        "for (unsigned j = -n; j != 0; j++) s++;",
    ],
)
def test_a_long_loop_runs_to_its_end(loop):
    done = run(loop)
    assert done.fault is None
    assert done.array("out").tolist() == [5000] * 32


def test_the_fuel_ends_any_other_loop():
    done = run("for (unsigned j = 1; j % 2; j = j * 69069 + 2) s++;", fuel=200_000)
    assert (done.fault.kind, done.fault.lines) == (FaultKind.OUT_OF_FUEL, (3,))
