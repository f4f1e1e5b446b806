"""Small Python files, made from text."""

from pathlib import Path
from textwrap import dedent, indent

from warpwise.read.python import read_python

IMPORTS = "import math; import numpy as np; from numba import cuda, float32, int32\n"


def kernel_text(parameters, body, before=""):
    """With nothing `before` it, the body starts on line 4."""
    return f"{IMPORTS}{dedent(before)}@cuda.jit\ndef kernel({parameters}):\n{indent(dedent(body), '    ')}\n"


def read_text(text):
    return read_python(Path("kernels.py"), dedent(text).encode())


def read_kernel(parameters, body, before=""):
    file = read_text(kernel_text(parameters, body, before))
    assert file.skipped == ()
    return file.kernels[0]
