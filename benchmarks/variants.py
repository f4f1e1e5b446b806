"""The versions of each example that the GPU benchmark times, each with its predicted time."""

import re
from dataclasses import dataclass

from cases import HERE, Case

import warpwise

ALLOW = ("launch", "constant", "texture")


@dataclass(frozen=True)
class Variant:
    name: str
    source: str
    predicted_seconds: float | None


def variants(case: Case, size: tuple[int, ...], gpu: str, scratch) -> list[Variant]:
    options = case.options(size) | {"gpu": gpu}

    def written(name, source):
        path = scratch / f"{case.name}.{name}.cu"
        path.write_text(source)
        own_launch = f"{case.name}_launch" in source
        return Variant(
            name, source, None if own_launch else warpwise.audit(path, **options).kernels[0].predicted.seconds
        )

    def optimized(name, **more):
        result = warpwise.optimize(case.path, **(options | more))
        return Variant(name, result.text, result.kernels[0].after.seconds)

    plain = case.path.read_text()
    restricted = re.sub(r"__global__[^{]*", lambda signature: signature[0].replace("* ", "* __restrict__ "), plain)
    tuned = {"tuned": HERE / "tuned" / f"{case.name}.cu", "tuned_launch": HERE / "tuned" / f"{case.name}.launch.cu"}
    return [
        written("plain", plain),
        written("restrict", restricted),
        *(written(name, path.read_text()) for name, path in tuned.items() if path.exists()),
        optimized("drop_in"),
        optimized("allow", allow=ALLOW, args=options["args"] | case.fixed_lengths),
    ]
