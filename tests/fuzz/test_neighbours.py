"""Straight code that is crowded with accesses to neighbouring elements, in any order and between obstacles."""

from fuzz.cases import Case
from fuzz.dice import Dice
from fuzz.effort import SCALE
from fuzz.trial import Subject

from warpwise.analysis.forms import Forms
from warpwise.ir.launch import Launch
from warpwise.rewrite.finish import with_wide_neighbours
from warpwise.rewrite.interior import add_fast_paths


def crowded(dice):
    """A thread keeps to a row of its own, so there is no race even where `out` and `twin` are one."""
    pitch, type = dice.pick(4, "w", 6, 8, 5), dice.pick("int", "unsigned", "size_t")

    def place(*names):
        return f"{dice.pick(*names)}[x * {pitch} + {dice.pick(0, 1, 0, 1, 2, 3)}]"

    def load():
        return f"acc = acc * 0.5f + {place('a', 'out', 'out', 'twin')};"

    def store():
        return f"{place('out', 'out', 'twin')} {dice.pick('=', '+=')} acc + {dice.below(9)};"

    def obstacle():
        loop = f"for (int j = 0; j < {dice.pick(2, 4)}; j++) out[x * {pitch} + j] += a[x * {pitch} + j];"
        return dice.pick("if (x >= n) return;", f"if (x < n) {store()}", f"if (acc > 1) {load()}", loop)

    lines = [dice.weighted({load: 4, store: 4, obstacle: 1})() for _ in range(dice.between(3, 10))]
    source = "__global__ void fuzzed(const float* a, float* out, float* twin, int n, int w) {\n"
    source += "\n".join([f"{type} x = blockIdx.x * blockDim.x + threadIdx.x; float acc = 1;", *lines, "}\n"])
    launches = tuple(Launch((2, 1, 1), (8, 1, 1), {"n": 11, "w": w}) for w in (8, 6, 5))
    return Case(source, launches, (("out", "twin"),) * dice.chance(40))


def test_merged_accesses_keep_their_bits():
    merged, count = 0, 60 * SCALE
    for seed in range(count):
        subject = Subject(crowded(Dice.seeded(seed)))
        opened = add_fast_paths(Forms(subject.kernel), subject.goal.aliasing, False, True, has_launcher=False)
        rewritten = with_wide_neighbours(opened, subject.goal.aliasing, has_launcher=False)
        if rewritten.changes:
            merged += bool(subject.require_equivalent(rewritten, through_text=seed % 4 == 0))
    assert merged > count / 5
