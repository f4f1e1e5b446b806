"""How much the tests do, and what they do without a tool."""

import os

from hypothesis import HealthCheck, settings

# `FUZZ_SCALE=20 pytest tests/fuzz` tries twenty times as many kernels.
SCALE = int(os.environ.get("FUZZ_SCALE", "1"))


def examples(count):
    return settings(
        max_examples=count * SCALE,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
