"""Scalars in the engines' sequencers, for loop bounds and dynamic offsets."""

from __future__ import annotations

from neuron_kit import codes
from neuron_kit.nki import rules
from neuron_kit.nki.enums import (
    PSUM,
    Engine,
)
from neuron_kit.nki.faults import Fault
from neuron_kit.nki.instruction import In, Instruction, Out
from neuron_kit.nki.register import VirtualRegister


def register_alloc(x: int | None = None) -> VirtualRegister:
    """A new register, holding `x` if that is given."""
    register = VirtualRegister()
    if x is not None:
        register_move.issue(register, x)
    return register


class RegisterAccess(Instruction, abstract=True):
    engines = (Engine.sync,)
    computes = False

    def check(self) -> None:
        for name, layout in self.operands.items():
            if layout.size != 1:
                message = f"a register holds one value, but `{name}` is {layout}"
                raise Fault(codes.SHAPE_MISMATCH, message, "slice it to [1, 1]", operand=name)
            if layout.buffer is PSUM:
                rules.sbuf(self, name)


class register_move(RegisterAccess):
    """Set a register to a constant, or to another register's value."""

    dst: VirtualRegister
    src: VirtualRegister | int


class register_load(RegisterAccess):
    """Set a register from a tensor of one element, in SBUF or HBM."""

    dst: VirtualRegister
    src: In


class register_store(RegisterAccess):
    """Write a register to a tensor of one element, in SBUF or HBM."""

    dst: Out
    src: VirtualRegister
