"""A file is whole at every moment, and data is only ever data."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
from gate.command import kernel, warpwise, write

SOURCE = kernel("out[i] = in[i];", "out[i] += in[i];")
OPTIMIZE = ("optimize", "k.cu", "--passes", "forward", "--block", 32, "--grid", 1)


@pytest.fixture(autouse=True)
def in_a_folder_with_a_kernel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("k.cu", SOURCE)


def files():
    return {path.name: path.read_text() for path in Path().iterdir()}


def test_output_onto_the_input_keeps_its_mode_and_a_link():
    expected = warpwise(*OPTIMIZE).out
    Path("k.cu").chmod(0o640)
    Path("link.cu").symlink_to("k.cu")
    with Path("k.cu").open() as reader:
        assert warpwise(*OPTIMIZE, "-o", "link.cu").status == 0
        assert reader.read() == SOURCE != expected
    assert files() == {"k.cu": expected, "link.cu": expected}
    assert Path("link.cu").is_symlink() and Path("k.cu").stat().st_mode & 0o777 == 0o640


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def full_disk():
    raise OSError(28, os.strerror(28))


@pytest.mark.parametrize("output", ["k.cu", "new.cu"])
@pytest.mark.parametrize(("accident", "status"), [(ctrl_c, 130), (full_disk, 2)])
def test_an_accident_while_writing_leaves_everything_as_it_was(output, accident, status, monkeypatch):
    write_bytes = Path.write_bytes

    def half_written(path, contents):
        write_bytes(path, contents[: len(contents) // 2])
        accident()

    monkeypatch.setattr(Path, "write_bytes", half_written)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    try:
        assert warpwise(*OPTIMIZE, "-o", output).status == status
    finally:
        signal.signal(signal.SIGINT, previous)
    assert files() == {"k.cu": SOURCE}


class LeavesATrace:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize("save", [np.save, np.savez, lambda file, array: array.dump(file)])
def test_an_array_is_never_unpickled(save):
    with Path("data.npy").open("wb") as file:
        save(file, np.array([LeavesATrace()]))
    done = warpwise("run", "k.cu", "--arg", "in=@data.npy")
    assert done.status == 2 and "cannot read data.npy" in done.err
    assert not Path("unpickled").exists()
