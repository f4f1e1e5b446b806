from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warpwise.ir.parse import ParseError
from warpwise.ir.syntax import OPS
from warpwise.ir.text import from_text, to_text
from warpwise.ir.verify import InvalidKernel, verify
from warpwise.ir.walk import clone, walk

EVERY_OP = Path(__file__).with_name("every_op.ir").read_text()


def test_the_sample_is_valid_and_has_every_op():
    kernel = from_text(EVERY_OP)
    verify(kernel)
    assert {type(op) for op in walk(kernel.body.ops)} == set(OPS.values())


def test_text_survives_a_round_trip():
    assert to_text(from_text(EVERY_OP), spans=True) == EVERY_OP


def test_equality_ignores_spans_and_variable_objects_only():
    kernel = from_text(EVERY_OP)
    assert from_text(to_text(kernel)) == replace(kernel, body=clone(kernel.body)) == kernel
    assert from_text(EVERY_OP.replace("-0.0:f32", "0.0:f32")) != kernel


@pytest.mark.parametrize("ending", ["\r\n", "\r", " // a note\n", "\n\n"])
def test_line_endings_comments_and_a_byte_order_mark_change_nothing(ending):
    assert from_text("\ufeff" + EVERY_OP.replace("\n", ending)) == from_text(EVERY_OP)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("store @b[0], %nobody", "%nobody is not defined"),
        ("store @c[0], 1", "@c is not defined"),
        ("jump 3", "expected an op, but found `jump`"),
        ("load @b[0]", "this op has one result"),
        ("%a: u8 = let 256:u8", "256 is no value of u8"),
        ("%a: i32 = let cast(1)", "cast needs its type"),
        ("barrier colour=1", "one of the attributes"),
        ('async_copy "t", 0, 0, @b, 0, 4', "a name that starts with @"),
        pytest.param("%a: i32 = let " + "9" * 5000, "is no value of i32", id="long number"),
        pytest.param("%a: i32 = let " + "(" * 5000, "nested too deeply", id="deep nesting"),
    ],
)
def test_malformed_text_is_refused_with_its_line(line, message):
    with pytest.raises(ParseError, match=message) as caught:
        from_text(f"warpwise-ir 1\nkernel k {{\n  binding @b: i32[] slot 0\n  {line}\n}}\n")
    assert caught.value.line == 4


def test_another_version_is_refused():
    with pytest.raises(ParseError, match="version 2"):
        from_text(EVERY_OP.replace("warpwise-ir 1", "warpwise-ir 2"))


@settings(max_examples=300, deadline=None)
@given(st.integers(0, len(EVERY_OP)), st.integers(0, 12), st.text('%@$^"(){}[],:=.-\n 019aefx\\', max_size=3))
def test_damaged_text_is_refused_or_read_faithfully(at, length, inserted):
    text = EVERY_OP[:at] + inserted + EVERY_OP[at + length :]
    try:
        verify(kernel := from_text(text))
    except ParseError as error:
        assert 1 <= error.line <= text.count("\n") + 1
    except InvalidKernel as error:
        assert error.problems
    else:
        assert from_text(to_text(kernel)) == kernel
