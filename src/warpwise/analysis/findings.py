"""What is wrong with an access, in words: the cause in a sentence, and the fix."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from warpwise.analysis.facts import Facts, Site
from warpwise.analysis.patterns import AccessPattern, LanePattern
from warpwise.hardware.counting import BANKS, SECTOR
from warpwise.ir.exprs import THREAD_IDS
from warpwise.ir.ops import Store
from warpwise.ir.types import Struct, Vector
from warpwise.ir.walk import accesses, defined_in

# A dense request that starts off a sector's edge takes 5 for 4, which neighbouring warps make up for.
_TOLERATED = 1.3
# Below this, L1 serves the repeats as well as a tile would.
_MANY_READS = 8


class Rule(StrEnum):
    UNCOALESCED = "uncoalesced"
    BANK_CONFLICT = "bank-conflict"
    SERIALIZED_CONSTANT = "serialized-constant"
    ACCUMULATES_IN_MEMORY = "accumulates-in-memory"
    READ_AGAIN = "read-again"


@dataclass(frozen=True, slots=True)
class Finding:
    rule: Rule
    cause: str
    fix: str
    avoidable_transactions: int


def diagnose(
    facts: Facts, site: Site, lanes: LanePattern, taken: float, ideal: float, rereads: float
) -> Finding | None:
    # A warp whose few rows each read one address is as good as that index can be.
    shared_by_rows = site.space == "global" and lanes.pattern is AccessPattern.BROADCAST
    if taken > ideal * _TOLERATED and not shared_by_rows:
        rule, cause, fix = _excess(facts, site, lanes)
        return Finding(rule, cause, fix, round(taken - ideal))
    if site.space != "global" or not taken:
        return None
    if isinstance(site.access, Store) and site.loops and (trips := _repeats_in_place(facts, site)) > 2:
        cause = f"the loop stores to the same element {trips:.0f} times"
        fix = "keep the value in a register, and store it once after the loop"
        return Finding(Rule.ACCUMULATES_IN_MEMORY, cause, fix, round(taken * (1 - 1 / trips)))
    if site.is_load and site.loops and rereads >= _MANY_READS and lanes.pattern is not AccessPattern.SCATTERED:
        if _repeats_in_place(facts, site) > 2:
            if any(isinstance(a, Store) and a.address == site.access.address for a in accesses(site.loops[-1:])):
                return None  # the store has the finding
            cause, fix = "each iteration reads the same element again", "read it once, before the loop"
        else:
            cause, fix = f"a block reads each element {rereads:.0f} times", "read it once into a shared tile"
        return Finding(Rule.READ_AGAIN, cause, fix, round(taken * (1 - 1 / rereads)))
    return None


def _repeats_in_place(facts: Facts, site: Site) -> float:
    """The innermost loop's trip count if the address stays the same through it, else 1."""
    forms, loop = facts.symbolic, site.loops[-1]
    leaves = forms.leaves(forms.bytes_of(site.access.address))
    return facts.sample.trips(loop) if leaves.isdisjoint({loop, *defined_in([loop])}) else 1


def _excess(facts: Facts, site: Site, lanes: LanePattern) -> tuple[Rule, str, str]:
    apart = f"`{lanes.stride}`" if isinstance(lanes.stride, str) else lanes.stride
    if site.space == "constant":
        cause = "the lanes ask for different addresses, and constant memory serves one at a time"
        return Rule.SERIALIZED_CONSTANT, cause, "keep the table in global or shared memory"
    if site.space == "shared":
        how = f"neighbouring lanes are {apart} elements apart" if apart else "the lanes' addresses are spread unevenly"
        cause = f"{how}, so several meet in one of the {BANKS} banks and take turns"
        return Rule.BANK_CONFLICT, cause, "pad the array's rows, or swizzle its columns"
    return Rule.UNCOALESCED, *_uncoalesced(facts, site, lanes, apart)


def _uncoalesced(facts: Facts, site: Site, lanes: LanePattern, apart: object) -> tuple[str, str]:
    address, forms = site.access.address, facts.symbolic
    element = facts.kernel.binding(address.slot).element_type
    if lanes.pattern is AccessPattern.SCATTERED:
        if any(facts.dependence.reads_data(index) for index in address.subscripts):
            return (
                "the index comes from memory, so each lane may go anywhere",
                "sort the data so that neighbours read neighbours",
            )
        return "the lanes' addresses follow no stride", "let neighbouring lanes take neighbouring elements"
    if lanes.pattern is not AccessPattern.STRIDED:
        return (
            "the warp's few active lanes, or its short rows, leave most of each sector unused",
            "make the block wider along x",
        )
    if isinstance(element, Struct | Vector) and lanes.stride == element.size // site.size:
        cause = f"each lane takes {site.size} bytes of a {element.size}-byte element, and the rest comes along unused"
        return cause, "keep each field in an array of its own (structure of arrays)"
    own = abs(lanes.stride_value or SECTOR) * site.size >= SECTOR
    cause = f"neighbouring lanes are {apart} elements apart, so " + (
        "each takes a sector of its own" if own else "most of each sector goes unused"
    )
    form = forms.unwrapped(forms.bytes_of(address))
    if (slope := forms.slope(form, THREAD_IDS[1])) and slope.constant == site.size:
        return cause, "pass it through a shared tile, or swap the parts of threadIdx.x and threadIdx.y"
    return cause, "pass it through a shared tile, which the block moves a row at a time"
