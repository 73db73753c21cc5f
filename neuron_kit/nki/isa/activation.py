"""Nonlinear functions."""

from __future__ import annotations

from typing import ClassVar

from neuron_kit import codes
from neuron_kit.nki import rules
from neuron_kit.nki.cost import Cost
from neuron_kit.nki.enums import (
    Engine,
    ReduceCmd,
)
from neuron_kit.nki.instruction import In, Instruction, Out
from neuron_kit.nki.layout import Layout
from neuron_kit.nki.operators import (
    ACTIVATION,
    OPERATORS,
    Operator,
)


class activation(Instruction):
    """`dst = op(data * scale + bias)` on the Scalar engine, with an optional sum of each row.

    `scale` and `bias` are constants, or tiles with one value for each partition.
    """

    engines = (Engine.scalar,)
    added: ClassVar[dict[str, str]] = {"engine": "0.7"}

    dst: Out
    op: Operator
    data: In
    bias: In | float | None = None
    scale: In | float = 1.0
    reduce_op: Operator | None = None
    reduce_res: Out | None = None
    reduce_cmd: ReduceCmd = ReduceCmd.idle
    engine: Engine = Engine.unknown

    def check(self) -> None:
        rules.operator(self, "op", ACTIVATION)
        rules.same_size(self, "data", "dst")
        rules.per_partition(self, "data", "bias", "scale", "reduce_res")
        rules.one_of(self, "reduce_op", OPERATORS["add"], None)
        if isinstance(self.scale, Layout) and self.scale.dtype != "float32":
            message = f"`scale` of `{self.mnemonic}` is documented as float32, but is {self.scale}"
            self.warn(codes.WRONG_DTYPE, message, "load it into a float32 tile", "scale")


class activation_reduce(activation):
    """`activation` that also writes the sum of each row of its result to `reduce_res`."""

    added: ClassVar[dict[str, str]] = {}
    reduce_cmd = ReduceCmd.reset_reduce

    dst: Out
    op: Operator
    data: In
    reduce_op: Operator
    reduce_res: Out
    bias: In | float | None = None
    scale: In | float = 1.0


class exponential(Instruction):
    """`dst = exp(src - max_value)` on the Vector engine, with an optional sum of each row."""

    generation = 4

    dst: Out
    src: In
    max_value: In | float = 0.0
    reduce_res: Out | None = None
    reduce_cmd: ReduceCmd = ReduceCmd.idle
    reduce_init: In | float = 0.0

    def check(self) -> None:
        rules.same_size(self, "src", "dst")
        rules.per_partition(self, "src", "max_value", "reduce_res", "reduce_init")
        rules.dtype(self, ["float32"], "max_value", "reduce_init")

    def fallback(self, feature: str) -> str:
        return "use `nisa.activation(dst, nl.exp, src, bias=negated_max)`"


class reciprocal(Instruction):
    """`dst = 1 / data` on the Vector engine: slower than the Scalar engine's, and more precise."""

    dst: Out
    data: In

    def check(self) -> None:
        rules.same_size(self, "data", "dst")

    def cost(self) -> Cost:
        return Cost(8 * self.data.free)
