from dataclasses import replace

import pytest

from warpwise.ir.ops import Region
from warpwise.ir.text import from_text
from warpwise.ir.verify import InvalidKernel, verify


def kernel_with(body):
    return from_text(f"""warpwise-ir 1
        kernel k {{
          binding @b: f32[] slot 0
          binding @own: f32[4] slot 1 memory_class=scratch origin=kernel
          {body}
        }}""")


def problems(kernel):
    with pytest.raises(InvalidKernel) as caught:
        verify(kernel)
    return [str(problem) for problem in caught.value.problems]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%a: i32 = let 1 + 1:u32", "add cannot take (i32, u32) to i32"),
        ("%a: f32 = let 1", "the value of `a` is i32, but must be f32"),
        ("if true {\n %a: i32 = let 1\n }\n store @b[%a], 0:f32", "`a` is used where it is not defined"),
        ("if 1 {\n }", "the condition is i32, but must be bool"),
        ("%a: i32 = if true {\n yield 1\n }", "yield gives (), but must give (i32)"),
        ("break", "break stands outside any loop"),
        ("store @b[0:f32], 0:f32", "a subscript is f32, but must be an integer"),
        ("store @b[0].x, 0:f32", "f32, in `b`, has no part `x`"),
        ("%a: u32 = atomic compare_exchange, @b[0], 1:u32", "has an expected value"),
        ("%a: f32 = warp_reduce bit_xor, 1:f32", "a warp cannot reduce f32 with bit_xor"),
        ("%a: i32 = warp_reduce sub, 1", "a warp cannot reduce i32 with sub"),
        ("async_copy t, @b, 0, @b, 0, 4:f32", "a copy's size is f32, but must be an integer"),
        ("async_copy t, @b, 0, @own, 0, 4", "a block cannot copy it"),
        ("opaque call slots=(9)", "no binding has slot 9"),
        ("binding @again: u8[] slot 0", "slot 0 has more than one binding"),
        ("scalar %b: i32", "more than one parameter is named `b`"),
        ("%r: i32 = for carry(%c: i32 = 0) %i: i32 = 0, %i < %c, %i + 1 {\n yield %c\n }", "which the loop carries"),
    ],
)
def test_a_broken_rule_is_named(body, message):
    [problem] = problems(kernel_with(body))
    assert message in problem


def test_every_problem_is_listed_with_its_line():
    found = problems(kernel_with("%a: f32 = let 1 at 7\n%b: i32 = let true at 9"))
    assert [problem.split(":")[0] for problem in found] == ["line 7", "line 9"]


def test_an_op_object_cannot_stand_twice():
    kernel = kernel_with("barrier")
    assert problems(replace(kernel, body=Region(kernel.body.ops * 2))) == ["one Barrier object stands in two places"]
