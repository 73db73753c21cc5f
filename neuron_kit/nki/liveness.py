"""When each allocation of a trace is in use, and how much of a memory that takes."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from neuron_kit.nki.enums import PSUM
from neuron_kit.nki.hardware import PARTITIONS, PSUM_BANK_BYTES, QUADRANT
from neuron_kit.nki.layout import Layout
from neuron_kit.nki.trace import Allocation, Site, Trace


class Holder(NamedTuple):
    """The live tiles that one line allocated."""

    site: Site
    tiles: list[Allocation]
    size: int


class Lifetimes:
    """An allocation lives from the first step that uses it to the last."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        first: dict[Allocation, int] = {}
        last: dict[Allocation, int] = {}
        read: set[Allocation] = set()
        written: set[Allocation] = set()
        for index, (form, _, values) in enumerate(trace.steps):
            for position in form.reads:
                allocation = values[position].allocation
                if allocation not in last:
                    first[allocation] = index
                last[allocation] = index
                read.add(allocation)
            for position in form.writes:
                allocation = values[position].allocation
                if allocation not in last:
                    first[allocation] = index
                last[allocation] = index
                written.add(allocation)
        #: In the order of first use.
        self.first = first
        self.last, self.read, self.written = last, read, written

    def span_device_loops(self) -> Lifetimes:
        """What enters a loop from before it is needed again on the next trip."""
        for start, end, _ in self._trace.loops:
            for form, _site, values in self._trace.steps[start:end]:
                for position in form.reads:
                    allocation = values[position].allocation
                    if self.first[allocation] < start and self.last[allocation] < end:
                        self.last[allocation] = end - 1
        return self

    def fullest(self, tiles: Iterable[Allocation]) -> tuple[int, int]:
        """The most bytes of each partition that `tiles` take at once, and the first such step."""
        changes = [0] * (len(self._trace.steps) + 1)
        sizes: dict[Layout, int] = {}
        for tile in tiles:
            size = sizes.get(tile.layout) or sizes.setdefault(tile.layout, share(tile.layout))
            changes[self.first[tile]] += size
            changes[self.last[tile] + 1] -= size
        in_use = list(accumulate(changes))
        peak = max(in_use)
        return peak, in_use.index(peak)

    def live_at(self, step: int, tiles: Iterable[Allocation]) -> list[Allocation]:
        return [tile for tile in tiles if self.first[tile] <= step <= self.last[tile]]


def holders(tiles: Iterable[Allocation]) -> list[Holder]:
    """Tiles by the line that allocated them, largest first."""
    lines: dict[tuple[str, int], tuple[Site, list[Allocation]]] = {}
    for tile in tiles:
        if site := tile.site:
            lines.setdefault((site.file, site.line), (site, []))[1].append(tile)
    found = [
        Holder(site, held, sum(share(tile.layout) for tile in held))
        for site, held in lines.values()
    ]
    return sorted(found, key=lambda holder: -holder.size)


def width(whole: Layout) -> int:
    """The bytes of a tile in each of its partitions."""
    return whole.row * whole.itemsize


def room(whole: Layout) -> int:
    """The bytes that it keeps from other tiles: PSUM is given out in whole banks."""
    if whole.buffer is PSUM:
        return -(-width(whole) // PSUM_BANK_BYTES) * PSUM_BANK_BYTES
    return width(whole)


def share(whole: Layout) -> int:
    """Its `room`, averaged over all partitions."""
    return stacked(room(whole), whole.partitions)


def stacked(size: int, partitions: int) -> int:
    """Short tiles can stand above each other, in quadrants or halves of the partitions."""
    if partitions > PARTITIONS // 2:
        return size
    return size // 2 if partitions > QUADRANT else size // 4
