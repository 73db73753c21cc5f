"""`nki.isa`, a file to each family of instructions. Importing one registers its instructions."""

from neuron_kit.nki.isa import (
    activation,
    cores,
    dma,
    elementwise,
    gather,
    matmul,
    mx,
    random,
    reduce,
    registers,
    search,
    select,
)

__all__ = [
    "activation",
    "cores",
    "dma",
    "elementwise",
    "gather",
    "matmul",
    "mx",
    "random",
    "reduce",
    "registers",
    "search",
    "select",
]
