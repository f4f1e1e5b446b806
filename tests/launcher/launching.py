"""What the launcher's tests share."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from warpwise.verbs.load import read
from warpwise.verbs.optimize import optimize

needs_gxx = pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")

BIG = {"block": 64, "args": {"n": 1 << 24}}

WEIGH = """\
__global__ void weigh(const float* in, const float* taps, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) {
    float sum = 0;
    for (int t = 0; t < 8; t++) sum = sum * in[i] + taps[t];
    out[i] = sum;
  }
}
"""

PAIRS = """\
__global__ void pairs(const float* in, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = in[2 * i] + in[2 * i + 1];
}
"""

DRIFT = """\
enum class Kind { Light, Heavy };
struct Body { float position[2]; double mass; Kind kind; short age; float spare[8]; };
__global__ void drift(Body* bodies, float step, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) {
    bodies[i].position[1] += step * bodies[i].mass;
    bodies[i].age += (int)bodies[i].kind & 3;
  }
}
"""

LENGTHS = """\
warpwise-ir 1
kernel lengths workgroup_size=(64, 1, 1) semantics=vyre {
  binding @points: f32x4[] slot 0 visibility=read_only
  binding @out: f32x4[] slot 1
  %i: u32 = let blockIdx.x * 64:u32 + threadIdx.x
  %here: f32x4 = load @points[%i]
  %next: f32x4 = load @points[%i + 1:u32]
  store @out[%i * 2:u32], %here
  store @out[%i * 2:u32 + 1:u32], %next
}
"""


def source_file(text, name="kernel.cu"):
    return read(Path(name), text if isinstance(text, bytes) else text.encode())


def optimized(text, name="kernel.cu", **options):
    result = optimize(source_file(text, name), **{**BIG, **options})
    assert [reason for kernel in result.kernels for reason in kernel.rejected] == []
    return result


def events(text, main, folder):
    """What happens when the statements in `main` run on the fake runtime."""
    code = re.sub(r"(\w+)<<<(.*?)>>>", r'launch("\1", \1, \2)', f"{text}\nint main() {{ {main} }}")
    (folder / "program.cpp").write_text(code)
    header = Path(__file__).with_name("fake_cuda.h")
    subprocess.run(["g++", "-std=c++17", "-include", header, "program.cpp", "-o", "program"], cwd=folder, check=True)
    return subprocess.run([folder / "program"], capture_output=True, text=True, check=True).stdout.split()


def nvcc_complaints(text, folder):
    """Of the host code too."""
    (folder / "kernel.cu").write_bytes(text.encode())
    command = ["nvcc", "-std=c++17", "-arch=sm_90", "-Xcompiler", "-Wall", "-c", "kernel.cu"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done.stdout + done.stderr
