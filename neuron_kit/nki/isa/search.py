"""Instructions that find values, and where they are."""

from __future__ import annotations

from typing import ClassVar

from neuron_kit import codes
from neuron_kit.nki import rules
from neuron_kit.nki.cost import Cost
from neuron_kit.nki.enums import Engine
from neuron_kit.nki.hardware import (
    GPSIMD_PARTITIONS,
)
from neuron_kit.nki.instruction import In, Instruction, Out

_FOUND = 8
_LONGEST_ROW = 16_384
_INDICES = ("uint16", "uint32")
_NUMBERS = ("float32", "int32")
_TOPK_CANDIDATES = range(8, 65_536)
_LARGEST_K, _LARGEST_SORTED_K = 32_767, 8192


def check_search(call: Instruction, searched: str, *results: str) -> None:
    row = call.operands[searched]
    wanted = f"have at least {_FOUND} elements in each partition"
    rules.require(call, row.free >= _FOUND, codes.SHAPE_MISMATCH, searched, wanted)
    advice = "search it in pieces, and then search their results"
    rules.at_most(call, searched, row.free, _LONGEST_ROW, "columns", advice)
    for name in results:
        rules.shape(call, name, row.partitions, _FOUND, f"eight for each partition of `{searched}`")


class max8(Instruction):
    """The 8 largest of each partition's 8 to 16,384 values, in descending order."""

    dst: Out
    src: In

    def check(self) -> None:
        check_search(self, "src", "dst")


class nc_find_index8(Instruction):
    """Where each of 8 `vals` first occurs in its partition of `data`, as uint16 or uint32."""

    dst: Out
    data: In
    vals: In

    def check(self) -> None:
        rules.dtype(self, _INDICES, "dst")
        check_search(self, "data", "vals", "dst")


class nc_match_replace8(Instruction):
    """Copy `data`, with `imm` for the first occurrence of each of 8 `vals` in a partition.

    `dst_idx` gets the positions that were replaced.
    """

    dst: Out
    data: In
    vals: In
    imm: float
    dst_idx: Out | None = None

    def check(self) -> None:
        check_search(self, "data", "vals", "dst_idx")
        rules.same_size(self, "data", "dst")


class nonzero_with_count(Instruction):
    """The int32 positions of nonzero elements, then padding, then their count. From trn2 on.

    It reads and writes only every 16th partition. `dst` has one column more than `src`.
    """

    generation = 3
    engines = (Engine.gpsimd,)

    dst: Out
    src: In
    index_offset: int = 0
    padding_val: int = -1

    def check(self) -> None:
        rules.dtype(self, _NUMBERS, "src")
        rules.dtype(self, ["int32"], "dst")
        reason = "the columns of `src`, and one for the count"
        rules.shape(self, "dst", self.src.partitions, self.src.free + 1, reason)


class sequence_bounds(Instruction):
    """Where each element's segment starts and ends: [1, N] identifiers give [1, 2, N].

    Both tiles are float32 or int32. Identifier 0 is padding, and gets N and -1.
    """

    engines = (Engine.gpsimd,)

    dst: Out
    segment_ids: In

    def check(self) -> None:
        rules.dtype(self, _NUMBERS, "segment_ids", "dst")
        rules.shape(self, "segment_ids", 1, self.segment_ids.free, "a single partition")
        rules.shape(self, "dst", 1, 2 * self.segment_ids.free, "a start and an end for each")


class topk(Instruction):
    """The K largest of `n` bfloat16 values, and their uint32 positions, for every 16 partitions.

    The values run down those partitions, and then across. K is the width of `val_dst`.
    """

    engines = (Engine.gpsimd,)
    added: ClassVar[dict[str, str]] = {"sorted": "0.7"}

    val_dst: Out
    idx_dst: Out
    src: In
    n: int
    sorted: bool = False

    def check(self) -> None:
        rules.dtype(self, ["bfloat16"], "src", "val_dst")
        rules.dtype(self, ["uint32"], "idx_dst")
        rules.partitions_in_groups(self, "src", GPSIMD_PARTITIONS)
        rules.same_partitions(self, "src", "val_dst")
        rules.same_size(self, "val_dst", "idx_dst")
        k, held = self.val_dst.free, self.src.free * GPSIMD_PARTITIONS
        rules.require(self, self.n in _TOPK_CANDIDATES, codes.BAD_OPTION, "n", "be 8 to 65,535")
        wanted = f"be between K, {k}, and the {held} values that `src` holds"
        rules.require(self, k <= self.n <= held, codes.BAD_OPTION, "n", wanted)
        limit = _LARGEST_SORTED_K if self.sorted else _LARGEST_K
        rules.at_most(self, "val_dst", k, limit, "columns", "ask for fewer values")

    def cost(self) -> Cost:
        return Cost(4 * self.n + self.val_dst.free)
