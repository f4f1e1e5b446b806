"""Runs the command in this process, and makes kernels to run it on."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from warpwise.cli.main import main

EXAMPLES = Path(__file__).parents[2] / "examples"
STRIDED = "  out[i * 32] = in[i];"


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def states(self):
        return [(finding["line"], finding["state"]) for finding in self.json["findings"]]


def warpwise(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with patch.object(sys, "argv", ["warpwise", *map(str, arguments)]), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as stop:
            return Done(stop.code, out.buffer.getvalue().decode(), err.getvalue())
    raise AssertionError("the command did not exit")


def kernel(*lines, name="k", parameters=""):
    """The first of `lines` is line 3."""
    head = f"__global__ void {name}(const float* in, float* out{parameters}) {{"
    return "\n".join([head, "  int i = blockIdx.x * blockDim.x + threadIdx.x;", *(lines or [STRIDED]), "}\n"])


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path
