"""The back ends by name. Each is imported only when it is opened."""

from __future__ import annotations

from functools import cache
from importlib import import_module

from warpwise.errors import WarpwiseError
from warpwise.runners.device import Device

_CLASSES = {"cuda": "CudaDevice", "webgpu": "WebGpuDevice", "opencl": "OpenClDevice"}
BACKENDS = tuple(_CLASSES)


def open_device(name: str) -> Device:
    """`cuda`, `webgpu` or `opencl`, or `cuda:1` for a second one. GPUs come first. Raises `Unavailable`."""
    backend, _, index = name.partition(":")
    if backend not in _CLASSES or not (index or "0").isdecimal():
        raise WarpwiseError(f"there is no device `{name}`; there are {', '.join(BACKENDS)}")
    return _opened(backend, int(index or 0))


@cache
def _opened(backend: str, index: int) -> Device:
    device: Device = getattr(import_module(f"warpwise.runners.{backend}"), _CLASSES[backend])(index)
    return device
