"""Transfers by the DMA engines."""

from __future__ import annotations

from neuron_kit import codes
from neuron_kit.nki import rules
from neuron_kit.nki.enums import (
    PSUM,
    DgeMode,
    Engine,
    OobMode,
)
from neuron_kit.nki.faults import Fault
from neuron_kit.nki.instruction import In, Instruction, Out


class Transfer(Instruction, abstract=True):
    engines = (Engine.dma,)
    computes = False

    def check_transfer(self) -> None:
        for name, layout in self.operands.items():
            if layout.buffer is PSUM:
                raise Fault(
                    codes.WRONG_MEMORY,
                    f"DMA cannot reach PSUM, but `{name}` of `{self.mnemonic}` is {layout}",
                    "go through an SBUF tile with `nisa.tensor_copy`",
                    operand=name,
                )
        if getattr(self, "priority", None) is not None:
            self.require_generation(4, "`priority=`", "priority")
            rules.one_of(self, "priority", 0, 1, 2, 3)
        if getattr(self, "dge_mode", None) is DgeMode.hwdge:
            self.require_generation(3, "`dge_mode.hwdge`", "dge_mode")

    def check_counts(self, source: str) -> None:
        dst, src = self.operands["dst"], self.operands[source]
        if dst.size != src.size:
            larger, smaller = ("dst", src) if dst.size > src.size else (source, dst)
            raise Fault(
                codes.SHAPE_MISMATCH,
                f"`{self.mnemonic}` copies {src.size} elements, shape {src.shape}, into "
                f"{dst.size}, shape {dst.shape}",
                f"slice `{larger}` to {smaller.shape}: a DMA neither pads nor broadcasts",
                operand="dst",
            )


class dma_copy(Transfer):
    """Copy between HBM and SBUF, or within either, casting through float32 if the dtypes differ.

    Both sides have the same number of elements. Neither is in PSUM.
    """

    dst: Out
    src: In
    priority: int | None = None
    oob_mode: OobMode = OobMode.error
    dge_mode: DgeMode = DgeMode.unknown
    engine: Engine = Engine.unknown

    def check(self) -> None:
        self.check_transfer()
        self.check_counts("src")
        rules.one_of(self, "engine", Engine.unknown, Engine.sync, Engine.scalar)
