"""Runs CUDA source as C++, with no part of warpwise in between."""

import ctypes
import subprocess
from pathlib import Path

_SHIM = Path(__file__).with_name("host.h")
_FLAGS = ("-std=c++17", "-O0", "-ffp-contract=off", "-fno-strict-aliasing", "-shared", "-fPIC", "-w")
# Undefined arithmetic is reported on stderr, and the run goes on.
_SANITIZER = "-fsanitize=signed-integer-overflow,shift,float-cast-overflow"


def compiled(sources, folder):
    """For each kernel named `fuzzed`, a function of a launch and its arguments, which are all NumPy arrays."""
    parts = [
        f'namespace case{at} {{\n{source}}}\nextern "C" void run{at}(unsigned* shape, void** arguments) '
        f"{{ launch(case{at}::fuzzed, shape, arguments); }}\n"
        for at, source in enumerate(sources)
    ]
    (folder / "cases.cpp").write_text("".join([_SHIM.read_text(), *parts]))
    subprocess.run(["g++", *_FLAGS, _SANITIZER, "cases.cpp", "-o", "cases.so"], cwd=folder, check=True)
    library = ctypes.CDLL(str(folder / "cases.so"))
    return [_runner(library[f"run{at}"]) for at in range(len(sources))]


def _runner(function):
    def run(launch, arguments):
        pointers = (ctypes.c_void_p * len(arguments))(*(array.ctypes.data for array in arguments))
        function((ctypes.c_uint * 6)(*launch.grid, *launch.block), pointers)

    return run
