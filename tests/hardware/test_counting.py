"""The counting rules against counters that others measured on GPUs."""

import numpy as np
import pytest

from warpwise.hardware.counting import IDLE, l1_cycles, transactions

T = np.arange(32)
S7 = 2 * (T // 8) + (T % 8 // 2) % 2


def request(index, size, lanes=T):
    return np.where(np.isin(T, lanes), index * size, IDLE)[None]


# github.com/Kobzol/hardware-effects-gpu (4 bytes), zhuanlan.zhihu.com/p/690052715 (A100), and NVIDIA's forum
# thread 154784 (the last row).
@pytest.mark.parametrize(
    ("size", "lanes", "index", "wavefronts", "conflicts"),
    [
        (4, T, T, 1, 0),
        (4, T, 32 * T, 32, 31),
        (8, T, T, 2, 0),
        (8, T, T // 2, 1, 0),
        (16, [15, 16], 4, 2, 0),
        (16, [0, 15], 4, 1, 0),
        (16, T, S7, 2, 0),
        (16, T, np.where(T < 16, S7, 2 * (T // 8) + T % 2), 4, 0),
        (16, T, 4 * (T // 16) + (T % 16) // 8 + 8 * ((T % 8) // 4), 4, 2),
        (8, T, T % 4, 2, 0),
    ],
)
def test_shared_loads(size, lanes, index, wavefronts, conflicts):
    taken, ideal = transactions("shared", request(index, size, lanes), size, is_load=True)
    assert (taken[0], taken[0] - ideal[0]) == (wavefronts, conflicts)


@pytest.mark.parametrize(("index", "sectors"), [(T, 4), (32 * T, 32), (T + 1, 5)])
def test_global_sectors(index, sectors):
    taken, ideal = transactions("global", request(index, 4), 4, is_load=True)
    assert (taken[0], ideal[0]) == (sectors, 4)


def test_constant_loads_take_a_pass_for_each_address():
    assert transactions("constant", request(T % 5, 4), 4, is_load=True)[0][0] == 5
    assert l1_cycles("constant", request(0, 4), 4, is_load=True)[0] == 0


# github.com/RRZE-HPC/gpu-benches, gpu-strides, on an H200: thread t reads element (t % 64) * stride + 0, 4, ..., 28.
STRIDES = (0, 1, 2, 3, 4, 5, 8, 12, 15)
DATA_WAVEFRONTS = {4: (1, 1, 2, 1, 4, 1, 8, 4, 1), 8: (2, 2, 4, 2, 8, 2, 16, 8, 2)}
CYCLES = {
    4: (1.01, 1.01, 2.01, 1.63, 4.01, 2.00, 8.0, 4.01, 4.60),
    8: (2.01, 2.01, 4.01, 2.32, 8.0, 3.16, 16.0, 8.0, 8.0),
}


def requests(elements, size):
    return ((elements + np.arange(0, 32, 4)[:, None]) * size).reshape(-1, 32)


def data_wavefronts(addresses, size):
    """L1 hits are banked like shared memory, and their lanes never pair up, as in a store."""
    return transactions("shared", addresses, size, is_load=False)[0].mean()


@pytest.mark.parametrize("size", [4, 8])
@pytest.mark.parametrize("row", range(len(STRIDES)))
def test_strided_l1_hits(size, row):
    addresses = requests(np.arange(64) * STRIDES[row], size)
    cycles, measured = l1_cycles("global", addresses, size, is_load=True).mean(), CYCLES[size][row]
    assert data_wavefronts(addresses, size) == DATA_WAVEFRONTS[size][row]
    if DATA_WAVEFRONTS[size][row] == pytest.approx(measured, rel=0.03):
        assert cycles == pytest.approx(measured, rel=0.03)
    else:  # the tag stage is the limit, and its rule is a looser fit
        assert 0.98 * cycles <= measured <= cycles + 1.2


@pytest.mark.parametrize(("size", "wavefronts"), [(4, [2, 1, 2, 4, 2, 1]), (8, [4, 2, 4, 4, 2, 2])])
def test_l1_hits_of_two_dimensional_blocks(size, wavefronts):
    thread = np.arange(1024)
    blocks = (thread % width + 4098 * (thread // width % 32 + 1) for width in (1, 2, 4, 8, 16, 32))
    assert [data_wavefronts(requests(elements, size), size) for elements in blocks] == wavefronts
