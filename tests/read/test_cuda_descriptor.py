"""What the reader records besides the computation: bindings, names, spans and the kernel's place in its file."""

from pathlib import Path

import pytest
from read.cuda_sources import only_kernel, output, read, with_body

from warpwise.ir.exprs import Const, nodes
from warpwise.ir.kernel import MemoryClass, Origin, Visibility
from warpwise.ir.ops import FULL_UNROLL, For, Load, Store, While
from warpwise.ir.types import BOOL, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Array, Vector

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.cu"))
SCALARS = {
    "bool": BOOL, "char": I8, "signed char": I8, "unsigned char": U8, "short": I16, "unsigned short": U16,
    "int": I32, "unsigned": U32, "long": I64, "long long": I64, "size_t": U64, "uint16_t": U16,
    "float": F32, "double": F64,
}  # fmt: skip
VECTORS = {
    "char": I8, "uchar": U8, "short": I16, "ushort": U16, "int": I32, "uint": U32, "long": I64, "ulong": U64,
    "longlong": I64, "ulonglong": U64, "float": F32, "double": F64,
}  # fmt: skip


def ops_of(body, kind, before=""):
    return [op for op in only_kernel(with_body(body, before)).descriptor.body.ops if isinstance(op, kind)]


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_examples_can_be_replaced(path):
    contents = path.read_bytes()
    kernel = only_kernel(contents)
    start, end = kernel.placement.body
    assert contents.startswith(f"{kernel.descriptor.name}(".encode(), kernel.placement.name)
    assert (contents[start : start + 1], contents[end - 1 : end]) == (b"{", b"}")


def test_scalar_types():
    parameters = ", ".join(f"{name} value{at}, {name}* buffer{at}" for at, name in enumerate(SCALARS))
    kernel = only_kernel(f"__global__ void k({parameters}) {{}}").descriptor
    assert [scalar.type for scalar in kernel.scalars] == list(SCALARS.values())
    assert [binding.element_type for binding in kernel.bindings] == list(SCALARS.values())


@pytest.mark.parametrize("count", [2, 3, 4])
def test_vector_types(count):
    parameters = ", ".join(f"{name}{count}* of_{name}" for name in VECTORS)
    kernel = only_kernel(f"__global__ void k({parameters}) {{}}").descriptor
    assert [binding.element_type for binding in kernel.bindings] == [Vector(each, count) for each in VECTORS.values()]


@pytest.mark.parametrize(("vector", "loads"), [("int2", 1), ("int3", 3), ("int4", 1)])
def test_a_vector_moves_whole_only_if_it_is_aligned(vector, loads):
    assert len(ops_of(f"*({vector}*)out = *({vector}*)in;", Load)) == loads


def test_bindings_keep_their_declarations():
    kernel = only_kernel("""
        __constant__ short taps[2] = {1, 2};
        __global__ void k(const float* __restrict__ a, volatile float* b, float rows[][4], cudaTextureObject_t t) {
            __shared__ __align__(16) float tile[32][33];
            float own[4];
            b[0] = taps[0] + tex1Dfetch<float>(t, 0);
        }""").descriptor
    a, b, rows, t, tile, own, taps = kernel.bindings
    assert (a.restrict, a.visibility, b.volatile) == (True, Visibility.READ_ONLY, True)
    assert (rows.element_type, rows.element_count) == (Array(F32, 4), None)
    assert (t.memory_class, t.origin, t.element_type) == (MemoryClass.TEXTURE, Origin.PARAMETER, F32)
    assert (tile.memory_class, tile.element_type, tile.element_count) == (MemoryClass.SHARED, Array(F32, 33), 32)
    assert (tile.align, own.memory_class) == (16, MemoryClass.SCRATCH)
    assert (taps.memory_class, taps.origin, taps.initial) == (MemoryClass.CONSTANT, Origin.FILE, b"\1\0\2\0")


def test_a_struct_parameter_arrives_field_by_field():
    kernel = only_kernel("struct Matrix { int width; float* data; };\n__global__ void k(Matrix m, int2 at) {}")
    assert [scalar.name for scalar in kernel.descriptor.scalars] == ["m.width", "at.x", "at.y"]
    assert [binding.name for binding in kernel.descriptor.bindings] == ["m.data"]


def test_launch_bounds_and_static_assertions():
    source = '#define T 32\n__global__ void __launch_bounds__(T * 8, 2) k() { static_assert(T == 32, "T"); }'
    assert only_kernel(source).descriptor.max_threads == 256


def test_unroll_pragmas():
    pragmas = ["#pragma unroll", "", "#pragma unroll 4", "#pragma unroll 1", "#pragma unroll (N * 2)"]
    body = "".join(f"{pragma}\nfor (int i = 0; i < n; i++) out[i]++;\n" for pragma in pragmas)
    assert [loop.unroll for loop in ops_of(body, For, "#define N 4")] == [FULL_UNROLL, None, 4, 1, 8]


def test_only_a_loop_with_a_plain_counter_is_a_for():
    body = "for (int i = 0; i < n; i += 2) out[i]++; for (int i = 0; i < n; i++) i += in[i];"
    assert [type(loop) for loop in ops_of(body, For | While)] == [For, While]


@pytest.mark.parametrize("pointer", ["&tile[0][0]", "tile[0]", "*tile", "(int*)tile"])
def test_a_pointer_that_runs_over_rows_keeps_subscripts_inside_them(pointer):
    (store,) = ops_of(f"__shared__ int tile[4][8]; int* all = {pointer}; all[n] = 1;", Store)
    assert [subscript.operator for subscript in store.address.subscripts] == ["div", "mod"]


def test_an_access_knows_its_line_and_column():
    body = "/* é */ out[0] = in[n + 1] +\n\tFIRST;"
    accesses = ops_of(body, Load | Store, "#define FIRST in[0]")
    assert [tuple(op.span) for op in accesses] == [(3, 18, 9), (4, 2, 5), (3, 9, 6)]


def test_constants_keep_their_names_and_are_pinned():
    kernel = only_kernel(
        with_body("out[0] = n * TILE + n * SUM + SIDE;", "#define TILE 8\n#define SUM 1+2\nconst int SIDE = 3;")
    )
    (store,) = kernel.descriptor.body.ops
    assert [node.name for node in nodes(store.value) if isinstance(node, Const)] == ["TILE", None, None, "SIDE"]
    assert set(kernel.placement.pinned) == {"TILE == 8", "(SUM) == 3", "SIDE == 3"}


def test_the_architecture_picks_the_branch():
    source = with_body("#if __CUDA_ARCH__ == 900\nout[0] = 2;\n#else\nout[0] = 1;\n#endif")
    assert output(only_kernel(source).descriptor) == [2]


def test_assembly_in_a_branch_not_taken_does_not_matter():
    source = with_body('#ifdef LEAVE\nasm("exit;");\n#else\nout[0] = 1;\n#endif')
    assert output(only_kernel(source).descriptor) == [1]
    assert "assembly" in read(source, defines=["LEAVE"]).skipped[0].reason


def test_headers_and_definitions(tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "near.h").write_text("__device__ int near() { return 1; }")
    (tmp_path / "include" / "far.h").write_text("#define FAR 2")
    before = '#include <vector>\n#include "absent.h"\n#include "near.h"\n#include <far.h>'
    source = with_body("out[0] = near(); out[1] = FAR; out[2] = GIVEN + FLAG;", before)
    kernel = only_kernel(
        source, path=tmp_path / "k.cu", include_dirs=[tmp_path / "include"], defines=["GIVEN=3", "FLAG"]
    )
    assert output(kernel.descriptor) == [1, 2, 4]


def test_placement():
    source = 'extern "C" __global__ void k(float* a);\nextern "C" __global__ void k(float* a) {\n*a = 1; // one\n}'
    placement = only_kernel(source).placement
    assert source[placement.start :] == source.partition("\n")[2]
    assert source[slice(*placement.pointers["a"])] == "float* "
    assert placement.redeclared
    assert [(comment.line, comment.text, comment.trailing) for comment in placement.comments] == [(3, "// one", True)]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("#define KERNEL(name) __global__ void name() {}\nKERNEL(k)", "macro"),
        (with_body("#ifdef FAST\nout[0] = 1;\n#endif"), "directive on line 3"),
        (with_body("assert(n);"), "assert"),
        (with_body("out[0] = __ldcs(in);"), "cache hint"),
        (with_body("*(volatile int*)out = 1;"), "volatile"),
        (with_body("*(int*)in = 1;"), "const"),
    ],
)
def test_a_kernel_that_would_lose_something_has_no_placement(source, cause):
    kernel = only_kernel(source)
    assert kernel.placement is None
    assert cause in kernel.unplaceable
