"""The seeded slice of the long run."""

from collections import Counter

from fuzz.cases import cases
from fuzz.effort import SCALE, examples
from fuzz.trial import examine, seeded_cases
from hypothesis import given, note, strategies

CHANGES = {
    *("fold", "cse", "dce", "hoist", "forward", "unroll", "registers", "pad", "readonly", "guards", "counters"),
    *("tile", "pipeline", "interior", "vectorize", "launch", "coarsen", "shared", "constant", "texture", "soa"),
}


def test_seeded_kernels_keep_their_bits_under_every_kind_of_change():
    made = Counter()
    for seed, case, kernel in seeded_cases(range(100 * SCALE)):
        failures, fired = examine(case, seed, kernel=kernel)
        assert not failures, f"python -m fuzz {seed} {seed + 1} --reduce"
        made.update(set().union(*fired.values()))
    assert made.keys() >= CHANGES


@examples(20)
@given(cases, strategies.integers(0, 1000))
def test_drawn_kernels_keep_their_bits(case, seed):
    note(case.source)
    assert examine(case, seed, ["sequence", "tiling", "launch"])[0] == []
