"""WebGPU adapters, through wgpu."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from warpwise.errors import Unsupported, WarpwiseError
from warpwise.ir.interface import Interface
from warpwise.ir.kernel import Dim3, KernelDescriptor
from warpwise.runners.compiled import Built
from warpwise.runners.device import Device, Unavailable
from warpwise.runners.module import Bytes, Memory, Module, on_host, padded, require_clean, require_within
from warpwise.write.targets import limits
from warpwise.write.targets.manifest import Binding
from warpwise.write.targets.wgsl import write_wgsl

_WANTED = ("shader-int64", "shader-f64")
_RANKS = {"DiscreteGPU": 0, "IntegratedGPU": 1}
_LIMITS = {
    limits.SHARED: "max-compute-workgroup-storage-size",
    limits.THREADS: "max-compute-invocations-per-workgroup",
    limits.TABLE: "max-uniform-buffer-binding-size",
    limits.BUFFERS: "max-storage-buffers-per-shader-stage",
    limits.TABLES: "max-uniform-buffers-per-shader-stage",
    limits.TEXTURES: "max-sampled-textures-per-shader-stage",
}
_UNIFORM_ROW = 16


class WebGpuDevice(Device):
    language, has_events = "wgsl", False

    def __init__(self, index: int = 0) -> None:
        try:
            import wgpu
        except ImportError:
            raise Unavailable("wgpu is not installed: pip install 'warpwise[webgpu]'") from None
        self.wgpu: Any = wgpu
        # OpenGL's compute shaders lack too much.
        adapters = [adapter for adapter in _adapters(wgpu) if not adapter.info["backend_type"].startswith("OpenGL")]
        if not adapters:
            raise Unavailable("no WebGPU driver is installed; one for the CPU is `apt install mesa-vulkan-drivers`")
        if index >= len(adapters):
            raise Unavailable(f"there is no WebGPU adapter number {index}; there are {len(adapters)}")
        adapter = sorted(adapters, key=lambda each: _RANKS.get(each.info["adapter_type"], len(_RANKS)))[index]
        self.device = adapter.request_device_sync(required_features=[f for f in _WANTED if f in adapter.features])
        self.name = f"{adapter.info['device']} ({adapter.info['backend_type']})"
        self.is_gpu = adapter.info["adapter_type"] != "CPU"
        self._is_lavapipe = "llvmpipe" in self.name
        self.target = "webgpu-lavapipe" if self._is_lavapipe else "webgpu"

    def _build(
        self,
        kernel: KernelDescriptor,
        interface: Interface,
        block: Dim3 | None,
        dynamic_shared: int | None,
        fused: bool,
    ) -> Built:
        written = write_wgsl(kernel, interface, block, dynamic_shared, on_lavapipe=self._is_lavapipe)
        return Built(written.source.encode(), written.manifest)

    def _load(self, built: Built) -> Module:
        # wgpu itself accepts more workgroup memory than there is.
        has = {what: self.device.limits[name] for what, name in _LIMITS.items()}
        require_within(built.manifest, has, self.device.features, self.name)
        try:
            return _WebGpuModule(self, built)
        except self.wgpu.GPUError as error:
            raise Unsupported(f"{self.name} cannot build the kernel: {error}") from None


def _adapters(wgpu: Any) -> list[Any]:
    """Without this variable, the search for a display complains on stderr."""
    is_unset = "XDG_RUNTIME_DIR" not in os.environ
    os.environ.setdefault("XDG_RUNTIME_DIR", tempfile.gettempdir())
    try:
        return list(wgpu.gpu.enumerate_adapters_sync())
    except RuntimeError:
        return []
    finally:
        if is_unset:
            del os.environ["XDG_RUNTIME_DIR"]


class _WebGpuModule(Module):
    def __init__(self, owner: WebGpuDevice, built: Built) -> None:
        super().__init__(manifest := built.manifest)
        self._wgpu, self._device = owner.wgpu, owner.device
        entries = [{"binding": binding.binding, **_layout(binding)} for binding in manifest.bindings]
        entries += [{"binding": scalar.binding, "buffer": {"type": "uniform"}} for scalar in manifest.scalars[:1]]
        visible = [{**entry, "visibility": self._wgpu.ShaderStage.COMPUTE} for entry in entries]
        self._layout = self._device.create_bind_group_layout(entries=visible)
        shader = self._device.create_shader_module(code=built.code.decode())
        self._pipeline = self._device.create_compute_pipeline(
            layout=self._device.create_pipeline_layout(bind_group_layouts=[self._layout]),
            compute={"module": shader, "entry_point": manifest.entry},
        )

    def takes_as_texture(self, binding: Binding, memory: Memory) -> bool:
        most = (self.manifest.texture_width or 0) * self._device.limits["max-texture-dimension-2d"]
        return bool(memory.nbytes // binding.element_size <= most)

    def run(
        self, grid: Dim3, block: Dim3, memory: Sequence[Memory], numbers: bytes, stream: int, timings: int
    ) -> list[float]:
        pairs = list(zip(self.manifest.bindings, map(on_host, memory), strict=True))
        self._require_launchable(grid, pairs)
        resources = {binding.binding: self._resource(binding, given) for binding, given in pairs}
        for scalar in self.manifest.scalars[:1]:
            resources[scalar.binding] = self._uniform(np.frombuffer(numbers, np.uint8), len(numbers))
        entries = [{"binding": place, "resource": resource} for place, resource in resources.items()]
        group = self._device.create_bind_group(layout=self._layout, entries=entries)
        seconds = [self._timed(group, grid) for _ in range(timings)]
        if not timings:
            self._dispatch(group, grid)
        for binding, given in sorted(pairs, key=lambda pair: pair[0].kind != "status"):
            if binding.written and (binding.kind == "status" or not timings):
                given[:] = np.frombuffer(self._device.queue.read_buffer(resources[binding.binding]), np.uint8)[
                    : len(given)
                ]
            if binding.kind == "status":
                require_clean(given)
        return seconds

    def _require_launchable(self, grid: Dim3, pairs: Sequence[tuple[Binding, Bytes]]) -> None:
        has = self._device.limits
        if max(grid) > (most := has["max-compute-workgroups-per-dimension"]):
            raise WarpwiseError(f"a WebGPU grid has at most {most} blocks along an axis; got {grid}")
        most = min(has["max-storage-buffer-binding-size"], has["max-buffer-size"], (1 << 31) - 1)
        for binding, given in pairs:
            if binding.kind == "buffer" and given.nbytes > most:
                raise WarpwiseError(f"`{binding.name}` has {given.nbytes} bytes, and this device binds at most {most}")
            if binding.written and (twins := [other for other, its in pairs if its is given and other is not binding]):
                raise WarpwiseError(f"WebGPU cannot bind one array as both `{binding.name}` and `{twins[0].name}`")

    def _resource(self, binding: Binding, given: Bytes) -> Any:
        if binding.kind == "constant":
            return self._uniform(given, (binding.count or 0) * binding.element_size)
        if binding.kind == "texture":
            return self._texture(binding, given)
        usage, size = self._wgpu.BufferUsage, max(given.nbytes, binding.element_size, 8)
        contents = padded(given, size + -size % 4)
        return self._device.create_buffer_with_data(data=contents, usage=usage.STORAGE | usage.COPY_SRC)

    def _uniform(self, given: Bytes, size: int) -> Any:
        contents = padded(given, max(size + -size % _UNIFORM_ROW, _UNIFORM_ROW))
        return self._device.create_buffer_with_data(data=contents, usage=self._wgpu.BufferUsage.UNIFORM)

    def _texture(self, binding: Binding, given: Bytes) -> Any:
        channel, width, usage = binding.channel, self.manifest.texture_width, self._wgpu.TextureUsage
        assert channel and width
        format = f"{'rgba'[: binding.element_size // channel.size]}{8 * channel.size}{_sample_type(binding)}"
        row = width * binding.element_size
        size = (width, max(-(-given.nbytes // row), 1), 1)
        texture = self._device.create_texture(size=size, format=format, usage=usage.TEXTURE_BINDING | usage.COPY_DST)
        self._device.queue.write_texture(
            {"texture": texture}, padded(given, row * size[1]), {"bytes_per_row": row}, size
        )
        return texture.create_view()

    def _dispatch(self, group: Any, grid: Dim3) -> None:
        encoder = self._device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(self._pipeline)
        compute.set_bind_group(0, group)
        compute.dispatch_workgroups(*grid)
        compute.end()
        self._device.queue.submit([encoder.finish()])

    def _timed(self, group: Any, grid: Dim3) -> float:
        """By the host's clock, with the submission: wgpu does not say how long a tick of its timestamps is."""
        start = time.perf_counter()
        self._dispatch(group, grid)
        self._device.queue.on_submitted_work_done_sync()
        return time.perf_counter() - start


def _sample_type(texture: Binding) -> str:
    assert texture.channel
    return "float" if texture.channel.is_float else "sint" if texture.channel.is_signed else "uint"


def _layout(binding: Binding) -> dict[str, Any]:
    if binding.kind == "texture":
        return {"texture": {"sample_type": _sample_type(binding).replace("float", "unfilterable-float")}}
    storage = "storage" if binding.written else "read-only-storage"
    return {"buffer": {"type": "uniform" if binding.kind == "constant" else storage}}
