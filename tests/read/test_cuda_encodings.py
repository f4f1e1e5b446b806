"""A file gives the same kernel however an editor saved it, or a message that says what is wrong."""

from pathlib import Path

import pytest
from read.cuda_sources import only_kernel, output, read, with_body

from warpwise.errors import WarpwiseError
from warpwise.read.source import FoundLaunch

SOURCE = """// Größe
#define AT(i) \\
    in[i]
__global__ void k(int* out, const int* in, int n) {
    // café
    for (int i = 0; i < 2; i++)
        out[i] = AT(n + i);
}
void go() { printf("été"); k<<<2, 32>>>(0, 0, 5); }
"""
SAVED = {
    "utf-8": SOURCE.encode(),
    "bom": SOURCE.encode("utf-8-sig"),
    "latin-1": SOURCE.encode("latin-1"),
    "crlf": SOURCE.replace("\n", "\r\n").encode(),
    "cr": SOURCE.replace("\n", "\r").encode(),
    "tabs": SOURCE.replace("    ", "\t").encode(),
}


@pytest.mark.parametrize("contents", SAVED.values(), ids=SAVED)
def test_ways_to_save_a_file(contents):
    kernel = only_kernel(contents)
    assert output(kernel.descriptor) == [25, 36]
    assert [op.span.line for op in kernel.descriptor.body.ops] == [6]
    assert kernel.launches == (FoundLaunch(9, (2, 1, 1), (32, 1, 1), {"n": 5}, 0),)
    assert (kernel.placement.start, kernel.placement.body[1]) == (
        contents.index(b"__global__"),
        contents.index(b"}") + 1,
    )


def test_accents_in_names():
    kernel = only_kernel("__global__ void été(int* größe) { *größe = 1; }").descriptor
    assert (kernel.name, kernel.bindings[0].name) == ("été", "größe")


def test_latin_1_outside_comments_and_strings():
    (entry,) = read(with_body("int größe = 1;").encode("latin-1")).skipped
    assert (entry.line, entry.reason) == (
        3,
        "it does not compile with clang and the built-in headers: source file is not valid UTF-8",
    )


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf_16(encoding):
    with pytest.raises(WarpwiseError, match=r"test\.cu .* UTF-16"):
        read(SOURCE.encode(encoding))


def test_a_header_in_utf_16(tmp_path):
    (tmp_path / "sizes.h").write_text("#define N 3\n", encoding="utf-16")
    (entry,) = read(with_body("out[0] = N;", '#include "sizes.h"'), tmp_path / "k.cu").skipped
    assert "UTF-16" in entry.reason


def test_a_path_that_is_not_utf_8():
    with pytest.raises(WarpwiseError, match="UTF-8"):
        read(SOURCE, Path("caf\udce9.cu"))
