"""The work that one instruction asks of its engine, in units that no clock enters."""

from __future__ import annotations

from typing import NamedTuple

from neuron_kit.nki.enums import SBUF
from neuron_kit.nki.hardware import DMA_ENGINES, PARTITIONS
from neuron_kit.nki.layout import Layout, merged_runs


class Cost(NamedTuple):
    #: Of the engine's clock, without the overhead that every instruction has.
    cycles: float = 0
    flops: int = 0
    #: Scaled to bfloat16, as in `neuron-explorer`.
    adjusted_flops: int = 0
    transposes: bool = False
    #: K, M and N, on the Tensor engine.
    matmul: tuple[int, int, int] | None = None
    #: What a DMA moves, in how many contiguous pieces, and how many DMA engines share them.
    nbytes: int = 0
    descriptors: int = 0
    dma_engines: int = DMA_ENGINES


def streamed(dst: Layout, src: Layout, generation: int) -> Cost:
    """From trn2 on, the Vector engine doubles its rate within SBUF, and for dense 16-bit tiles."""
    if generation < 3:
        return Cost(dst.free)
    both_ports = dst.buffer is src.buffer is SBUF
    packed = dst.itemsize == src.itemsize == 2 and dst.strides[-1] == src.strides[-1] == 1
    return Cost(dst.free / (1 + both_ports) / (1 + packed))


def transfer(dst: Layout, *sources: Layout) -> Cost:
    """A DMA needs a descriptor for each piece that is contiguous on both of its sides."""
    sides = (dst, *sources)
    tiles = [side.partitions for side in sides if side.on_chip]
    in_hbm = [side.nbytes for side in sides if not side.on_chip]
    pieces = max(side.size // _contiguous(side) for side in sides)
    # Each DMA engine serves its own partitions.
    engines = -(-min(tiles) * DMA_ENGINES // PARTITIONS) if tiles else DMA_ENGINES
    return Cost(
        nbytes=max(in_hbm or [dst.nbytes]) * len(sources),
        descriptors=pieces * len(sources),
        dma_engines=engines,
    )


def _contiguous(layout: Layout) -> int:
    skipped = int(layout.on_chip or layout.indirect == "vector")
    runs = merged_runs(layout.shape[skipped:], layout.strides[skipped:])
    return runs[-1][0] if runs and runs[-1][1] == 1 else 1
