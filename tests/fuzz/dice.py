"""One source of choices for two drivers: Hypothesis, which explores and shrinks, and a seed, which is quick."""

from random import Random

from hypothesis import strategies


class Dice:
    """The first option of every choice is the simplest, so that shrinking leads there."""

    def __init__(self, below):
        self.below = below

    @classmethod
    def seeded(cls, seed):
        return cls(Random(seed).randrange)

    def pick(self, *options):
        return options[self.below(len(options))]

    def chance(self, percent):
        return self.below(100) >= 100 - percent

    def between(self, low, high):
        return low + self.below(high - low + 1)

    def weighted(self, weights):
        return self.pick(*(option for option, weight in weights.items() for _ in range(weight)))

    def some(self, options):
        """At least one, in their order."""
        return [option for option in options if self.chance(75)] or [self.pick(*options)]


def drawn(make):
    """A Hypothesis strategy for `make(dice)`."""
    return strategies.composite(lambda draw: make(Dice(lambda count: draw(strategies.integers(0, count - 1)))))()
