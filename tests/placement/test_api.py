"""What holds for all eight functions on a descriptor."""

import numpy as np
import pytest
from placement.placing import U32, as_json, descriptor, numbers, only, placed, ran, summing

import warpwise
from warpwise import LayoutHint, Vector
from warpwise.ir.text import to_text

PASSES = {
    "shared": warpwise.shared_mem_promote,
    "constant": warpwise.const_buffer_promote,
    "texture": warpwise.texture_promote,
    "soa": warpwise.split_bindings,
}
ANALYSES = [
    warpwise.analyze_coalescing,
    warpwise.analyze_texture_promotion,
    warpwise.aos_to_soa_promote,
    warpwise.plan_binding_splits,
]


def for_every_pass():
    """Its bindings are not declared in the order of their slots."""
    b = descriptor()
    late, early = (b.buffer(f"at{slot}", Vector(U32, 2), 66, read_only=True, slot=slot) for slot in (9, 3))
    out, i = b.buffer("out", U32, 64, slot=5), b.global_id()
    out[i] = late[i].lane(0) * late[i + 1].lane(1) + early[i].lane(1) * early[i + 2].lane(0)
    return b.build()


@pytest.mark.parametrize("function", [*PASSES.values(), *ANALYSES])
def test_it_is_pure_and_deterministic(function):
    kernel = for_every_pass()
    before = to_text(kernel)
    assert function(kernel) == function(kernel) == function(for_every_pass())
    assert to_text(kernel) == before


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_is_idempotent_and_is_what_optimize_does(name):
    once = PASSES[name](kernel := for_every_pass())
    assert once != kernel
    assert PASSES[name](once) is once
    assert placed(kernel, name)[0].descriptor == once


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_that_does_not_apply_returns_its_input(name):
    for kernel in (descriptor().build(), summing(0, count=64)):
        assert PASSES[name](kernel) is kernel


@pytest.mark.parametrize("name", PASSES)
def test_a_result_keeps_its_meaning_in_json(name):
    kernel, late, early = for_every_pass(), numbers(132).reshape(66, 2), numbers(132)[::-1].reshape(66, 2)
    args = {"at9": late, "at3": early}
    if name == "soa":
        splits = zip((early, late), warpwise.plan_binding_splits(kernel).splits, strict=True)
        args = {name: part for array, split in splits for name, part in warpwise.split_array(array, split).items()}
    out = ran(only(as_json(PASSES[name](kernel))), 2, **args)["out"]
    assert np.array_equal(out, late[:64, 0] * late[1:65, 1] + early[:64, 1] * early[2:, 0])


def test_reports_name_their_kernel_and_are_ordered_by_slot():
    kernel = for_every_pass()
    coalescing, textures, hints, splits = (analysis(kernel) for analysis in ANALYSES)
    assert {report.kernel_id for report in (coalescing, textures, hints, splits)} == {"k"}
    assert [candidate.binding_slot for candidate in textures.candidates] == [3, 9]
    assert list(hints) == [(3, LayoutHint.SOA), (5, LayoutHint.AOS), (9, LayoutHint.SOA)]
    assert [(split.source_slot, split.first_component_slot) for split in splits.splits] == [(3, 10), (9, 12)]
    assert (splits.is_empty, splits.component_binding_count) == (False, 4)


def test_the_audit_lists_the_candidates_by_slot_with_their_ranking():
    found = warpwise.audit(for_every_pass()).kernels[0].candidates
    for candidates, factor in ((found.shared, 7), (found.constant, 1.8), (found.texture, 2.5)):
        assert [(each.binding_slot, each.estimated_speedup_factor) for each in candidates] == [(3, factor), (9, factor)]
    assert [each.estimated_speedup_factor for each in found.soa] == [1.3, 1.3]


def test_plain_optimize_fills_the_gpu_and_gains_on_rows_that_a_length_bounds():
    b = descriptor()
    rows, out, i = b.buffer("rows", U32, read_only=True), b.buffer("out", U32), b.global_id()
    with b.if_(i < rows.length / 32):
        mixed = b.variable("mixed", 0, U32)
        with b.for_(b.const(0, U32), 32) as at:
            mixed.set(mixed * 3 ^ rows[i * 32 + at])
        out[i] = mixed
    (report,) = warpwise.optimize(as_json(b.build())).kernels
    assert report.launch.grid[0] > 1000
    assert report.changed
    assert report.predicted_speedup > 1.2
