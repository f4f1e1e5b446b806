"""Kernels in Python strings."""

from pathlib import Path

import pytest
from read.cuda_sources import output

import warpwise
from warpwise.read.cuda import read_embedded


def read(source):
    return read_embedded(Path("test.py"), source.encode())


@pytest.mark.parametrize(
    "source",
    [
        'import cupy\nk = cupy.RawKernel(r"""\nextern "C" __global__ void k(int* out) {\n    out[0] = 7;\n}""", "k")',
        'SOURCE = """\\\n__global__ void k(int* out) \\\n{\n    out[0] = 7;\n}"""',
        'SOURCE = (\n   "#define N 7\\n__global__ void k(int* out) {\\n"\n   # a note\n   "out[0] = N; }"\n)',
        'NAMES = ["k<7>"]\nSOURCE = """\ntemplate <int N> __global__ void k(int* out) {\n    out[0] = N; }"""',
        '\nSOURCE = """\n__kernel void k(__global int* out) {\n    out[0] = 7; }"""',
    ],
)
def test_positions_count_in_the_python_file(source):
    (kernel,) = read(source).kernels
    assert (output(kernel.descriptor), kernel.placement) == ([7], None)
    assert kernel.descriptor.body.ops[-1].span[:2] == (4, 5)


@pytest.mark.parametrize(
    "source",
    [
        'S = f"__global__ void k(int* out) {{ *out = {n}; }}"',
        'S = "__global__ void k(int* out) { *out = %d; }" % n',
        'S = "__global__ void k(int* out) { *out = 11; }"\nbuild(S.replace("11", n))',
    ],
)
def test_text_that_is_filled_in_later_is_skipped(source):
    file = read(source)
    assert file.kernels == ()
    assert [(entry.name, entry.line) for entry in file.skipped if "filled in" in entry.reason] == [("k", 1)]


def test_a_docstring_is_no_kernel():
    file = read('"""Write __global__ void k(int* out) { *out = 1; }"""')
    assert (file.kernels, file.skipped) == ((), ())


def test_the_verbs_find_them(tmp_path):
    (path := tmp_path / "host.py").write_text('S = "__global__ void k(int* out) { out[threadIdx.x * 8] = 1; }"')
    (kernel,) = warpwise.audit(path).kernels
    assert (kernel.name, kernel.sites[0].stride) == ("k", 8)
