"""Reductions and scans along the free dimensions."""

from __future__ import annotations

from math import prod
from typing import Any

from neuron_kit import codes
from neuron_kit.nki import rules
from neuron_kit.nki.cost import Cost
from neuron_kit.nki.faults import Fault, describe
from neuron_kit.nki.instruction import In, Instruction, Out
from neuron_kit.nki.layout import Layout
from neuron_kit.nki.operators import (
    ARITHMETIC,
    REDUCTION,
    Operator,
)


def reduced_axes(data: Layout, axis: Any) -> int:
    """How many of the last dimensions `axis` names."""
    rank = len(data.shape)
    axes = axis if isinstance(axis, tuple | list) else (axis,)
    if not axes or not all(isinstance(each, int) and -rank <= each < rank for each in axes):
        raise Fault(codes.BAD_OPTION, f"{data} has no axis {describe(axis)}", operand="axis")
    found = sorted(each % rank for each in axes)
    if found[0] == 0:
        raise Fault(
            codes.BAD_OPTION,
            f"axis 0 of {data} is the partition axis, which this cannot reduce",
            "use `nisa.tensor_partition_reduce`, a matmul with ones, or transpose first",
            operand="axis",
        )
    if found != list(range(found[0], rank)):
        raise Fault(
            codes.BAD_OPTION,
            f"only the last axes of {data} can be reduced, not {axis}",
            "move them to the end with `.permute`",
            operand="axis",
        )
    return len(found)


class tensor_reduce(Instruction):
    """Reduce the last free dimensions of `data`. The partition axis cannot be reduced."""

    dst: Out
    op: Operator
    data: In
    axis: Any
    negate: bool = False
    keepdims: bool = False

    def check(self) -> None:
        rules.operator(self, "op", REDUCTION)
        rules.integers_for_bitvec(self, self.op, "data", "dst")
        kept = prod(self.data.shape[1 : -reduced_axes(self.data, self.axis)])
        reason = f"{self.data.shape} reduced over axis {self.axis}"
        rules.shape(self, "dst", self.data.partitions, kept, reason)


class tensor_tensor_scan(Instruction):
    """`dst[:, i] = (data0[:, i] <op0> dst[:, i - 1]) <op1> data1[:, i]`, from `initial` on."""

    dst: Out
    data0: In
    data1: In
    initial: In | float
    op0: Operator
    op1: Operator
    reverse0: bool = False
    reverse1: bool = False

    def check(self) -> None:
        rules.operator(self, "op0", ARITHMETIC)
        rules.operator(self, "op1", ARITHMETIC)
        rules.not_both_psum(self, "data0", "data1")
        rules.same_size(self, "data0", "data1", "dst")
        rules.per_partition(self, "data0", "initial")

    def cost(self) -> Cost:
        return Cost(2 * self.dst.free)
