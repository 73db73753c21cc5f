"""The engines' pseudorandom generators."""

from __future__ import annotations

from neuron_kit import codes
from neuron_kit.nki import rules
from neuron_kit.nki.dtypes import FLOATS, INTEGERS
from neuron_kit.nki.enums import Engine
from neuron_kit.nki.instruction import In, Instruction, Out
from neuron_kit.nki.layout import Layout

_STATE_WORDS = {Engine.gpsimd: 6, Engine.vector: 24}


class rng(Instruction):
    """Fill an integer tile with random bits. From trn2 on, GpSimd can do it too."""

    engines = (Engine.vector, Engine.gpsimd)

    dst: Out
    engine: Engine = Engine.vector

    def check(self) -> None:
        rules.dtype(self, INTEGERS, "dst")
        if self.engine is Engine.gpsimd:
            self.require_generation(3, "`rng` on the GpSimd engine", "engine")


class rand2(Instruction):
    """Fill a tile with values uniform between `min` and `max`. From trn3 on.

    Each bound is a constant, or a float32 tile with one value for each partition.
    """

    generation = 4

    dst: Out
    min: In | float
    max: In | float

    def check(self) -> None:
        rules.dtype(self, FLOATS | INTEGERS, "dst")
        rules.dtype(self, ["float32"], "min", "max")
        rules.per_partition(self, "dst", "min", "max")
        if not isinstance(self.min, Layout) and not isinstance(self.max, Layout):
            rules.require(self, self.min < self.max, codes.BAD_OPTION, "max", "be above `min`")

    def fallback(self, feature: str) -> str:
        return "scale the bits from `nisa.rng` with `nisa.tensor_scalar`"


class dropout(Instruction):
    """Copy `data`, zeroing each element with probability `prob`: a constant, or one a partition."""

    dst: Out
    data: In
    prob: In | float

    def check(self) -> None:
        rules.same_dtype(self, "dst", "data")
        rules.dtype(self, ["float32"] if self.data.dtype in INTEGERS else FLOATS, "prob")
        rules.same_size(self, "data", "dst")
        rules.per_partition(self, "data", "prob")


class set_rng_seed(Instruction):
    """Seed the Vector engine's generator from a [1, 1] tile of 32 bits."""

    src_seeds: In

    def check(self) -> None:
        wide = self.src_seeds.itemsize == 4
        rules.require(self, wide, codes.WRONG_DTYPE, "src_seeds", "have a 32-bit dtype")
        rules.shape(self, "src_seeds", 1, 1, "a single seed")


class GeneratorState(Instruction, abstract=True):
    generation = 3
    engines = (Engine.gpsimd, Engine.vector)

    def check(self) -> None:
        if self.unit is Engine.vector:
            self.require_generation(4, f"`{self.mnemonic}` on the Vector engine", "engine")
        for name, layout in self.operands.items():
            rules.dtype(self, ["uint32"], name)
            reason = f"the state of the {self.unit.name} engine's generator"
            rules.shape(self, name, layout.partitions, _STATE_WORDS[self.unit], reason)


class rand_set_state(GeneratorState):
    """Load a generator's state from SBUF: 6 uint32 a partition for GpSimd, or 24 for Vector."""

    src_seeds: In
    engine: Engine = Engine.gpsimd

    def check(self) -> None:
        rules.sbuf(self, "src_seeds")
        super().check()


class rand_get_state(GeneratorState):
    """Save a generator's state: 6 uint32 a partition for GpSimd, or 24 for Vector."""

    dst: Out
    engine: Engine = Engine.gpsimd
