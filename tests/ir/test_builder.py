import pytest

from warpwise.errors import WarpwiseError
from warpwise.ir.builder import KernelBuilder
from warpwise.ir.text import from_text
from warpwise.ir.types import F32, I32, U32, Vector
from warpwise.ir.verify import InvalidKernel


def test_a_guarded_sum():
    b = KernelBuilder("row_sum", workgroup_size=64)
    matrix, sums, width = b.buffer("matrix", F32, read_only=True), b.buffer("sums", F32), b.scalar("width", U32)
    row = b.global_id()
    with b.if_(row < sums.length):
        total, scale = b.variable("total", 0.0), b.variable("scale", 2.0)
        with b.for_(0, width) as column:
            total += scale * matrix[row * width + column]
        sums[row] = total
    assert b.build() == from_text("""warpwise-ir 1
        kernel row_sum workgroup_size=(64, 1, 1) {
          binding @matrix: f32[] slot 0 visibility=read_only
          binding @sums: f32[] slot 1
          scalar %width: u32
          %gid_x: u32 = let blockIdx.x * 64:u32 + threadIdx.x
          if %gid_x < length(@sums) {
            %total: f32 = for carry(%total'2: f32 = 0:f32) %i: u32 = 0:u32, %i < %width, %i + 1:u32 {
              %1: f32 = load @matrix[%gid_x * %width + %i]
              %total'3: f32 = let %total'2 + 2:f32 * %1
              yield %total'3
            }
            store @sums[%gid_x], %total
          }
        }""")


def test_branches_join_their_variables():
    b = KernelBuilder("k")
    tile, points = b.shared("tile", I32, 4, 5), b.buffer("points", Vector(I32, 2))
    x, y = b.variable("x", 1), b.variable("y", 2)
    with b.if_((b.thread_id() == 0) & ~(b.block_id(1) > 3)):
        x.set(7)
    with b.else_():
        y -= x
    b.barrier()
    with b.for_(3, -1, -1) as i:
        tile[i, x] = b.apply("min", 9 - y, points[i, "y"])
        with b.if_(tile.atomic("add", (0, 0), 1) != 0):
            b.return_()
    assert b.build() == from_text("""warpwise-ir 1
        kernel k {
          binding @tile: i32[4][5] slot 0 memory_class=shared origin=kernel
          binding @points: i32x2[] slot 1
          %x: i32, %y: i32 = if threadIdx.x == 0:u32 && not(blockIdx.y > 3:u32) {
            %x'2: i32 = let 7
            yield %x'2, 2
          } else {
            %y'2: i32 = let 2 - 1
            yield 1, %y'2
          }
          barrier
          for %i: i32 = 3, %i > -1, %i - 1 {
            %1: i32 = load @points[%i].y
            store @tile[%i][%x], min(9 - %y, %1)
            %2: i32 = atomic add, @tile[0][0], 1
            if %2 != 0 {
              return
            }
          }
        }""")


def test_build_verifies():
    b = KernelBuilder("k")
    out = b.buffer("out", U32)
    with b.if_(b.thread_id() < 4):
        inside = out[0]
    out[1] = inside
    with pytest.raises(InvalidKernel, match="used where it is not defined"):
        b.build()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b: 0 < b.thread_id() < 4, "not known while it is built"),
        (lambda b: b.thread_id() * 0.5, "0.5 is no value of u32"),
        (lambda b: b.buffer("out", F32).__setitem__(0, b.thread_id()), "holds f32, not u32"),
        (lambda b: b.shared("tile", F32, 4, 4)[0], "needs more subscripts"),
        (lambda b: b.buffer("out", F32)[0, 1], "has no such part"),
        (lambda b: b.else_().__enter__(), "straight after"),
        (lambda b: (b.return_(), b.barrier()), "nothing can follow"),
    ],
)
def test_a_mistake_is_explained(mistake, message):
    with pytest.raises(WarpwiseError, match=message):
        mistake(KernelBuilder("k"))
