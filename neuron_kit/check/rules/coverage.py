"""Which bytes of an allocation an access touches, and which have been written.

Memory is seen as rows of bytes: partitions on chip, the last dimension in HBM. An access is then a
set of rows times a set of columns, and each set is the bits of an integer.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from neuron_kit.nki.layout import Layout, merged_runs
from neuron_kit.nki.tensor import Tensor
from neuron_kit.nki.trace import Allocation

#: Masks for more rows or columns than this would cost more than they are worth.
WIDEST = 1 << 24
#: A shorter last dimension is folded into the one before it.
NARROWEST_ROW = 64


class Footprint(NamedTuple):
    #: Counted from `first_row`, so that the mask stays small and is shared.
    rows: int
    first_row: int
    columns: int


def row_bytes(whole: Layout) -> int:
    if whole.on_chip:
        return whole.row * whole.itemsize
    width = whole.itemsize
    for size in reversed(whole.shape):
        if width >= NARROWEST_ROW:
            break
        width *= size
    return max(width, 1)


def footprint(tensor: Tensor) -> Footprint | None:
    """None where the address depends on data, or is no product of rows and columns."""
    layout, whole = tensor.layout, tensor.allocation.layout
    shape = layout.cache.get(whole)
    if shape is None:
        shape = layout.cache[whole] = _masks(layout, whole)
    if not shape:
        return None
    rows, columns, lowest, width = shape
    first_row, column = divmod(tensor.offset * layout.itemsize + lowest, width)
    columns <<= column
    return Footprint(rows, first_row, columns) if columns.bit_length() <= width else None


def _masks(layout: Layout, whole: Layout) -> tuple[int, ...]:
    width = row_bytes(whole)
    if layout.indirect or not layout.size or max(width, whole.nbytes // width) > WIDEST:
        return ()
    rows, columns, lowest = 1, (1 << layout.itemsize) - 1, 0
    for count, stride in merged_runs(layout.shape, layout.strides):
        step = abs(stride) * layout.itemsize
        lowest -= step * (count - 1) * (stride < 0)
        if step % width == 0:
            rows = _repeated(rows, count, step // width)
        elif (count - 1) * step < width:
            columns = _repeated(columns, count, step)
        elif width % step == 0 and count % (width // step) == 0:
            columns = _repeated(columns, width // step, step)
            rows = _repeated(rows, count // (width // step), 1)
        else:
            return ()
    return rows, columns, lowest, width


def _repeated(mask: int, count: int, step: int) -> int:
    copies = 1
    while copies < count and step:
        more = min(copies, count - copies)
        mask |= mask << (more * step)
        copies += more
    return mask


class Coverage:
    """A growing set of bytes."""

    __slots__ = ("_bands",)

    def __init__(self) -> None:
        self._bands: dict[tuple[int, int], int] = {}

    def add(self, area: Footprint) -> None:
        band = area[:2]
        self._bands[band] = self._bands.get(band, 0) | area.columns

    def update(self, other: Coverage) -> None:
        for band, columns in other._bands.items():
            self.add(Footprint(*band, columns))

    def missing(self, area: Footprint) -> list[tuple[int, int]]:
        """The parts of `area` that are not in the set, as masks of rows and of columns."""
        if not area.columns & ~self._bands.get(area[:2], 0):
            return []
        by_columns: dict[int, int] = {}
        for (rows, first_row), columns in self._bands.items():
            if columns & area.columns:
                by_columns[columns] = by_columns.get(columns, 0) | rows << first_row
        gaps = [(area.rows << area.first_row, area.columns)]
        for columns, rows in by_columns.items():
            parts = (part for r, c in gaps for part in ((r & ~rows, c), (r & rows, c & ~columns)))
            gaps = [part for part in parts if all(part)]
        if not gaps:
            self.add(area)  # The next look at it takes the short way.
        return gaps


def size_of(parts: list[tuple[int, int]]) -> int:
    return sum(rows.bit_count() * columns.bit_count() for rows, columns in parts)


def locate(gap: tuple[int, int], whole: Layout) -> str:
    """The index of a part's first element, such as `[0, 1024]`."""
    row, column = ((mask & -mask).bit_length() - 1 for mask in gap)
    element = (row * row_bytes(whole) + column) // whole.itemsize
    index = [
        element // stride % size for size, stride in zip(whole.shape, whole.strides, strict=True)
    ]
    return str(index)


def overlap(one: Footprint, other: Footprint) -> bool:
    return bool(
        one.columns & other.columns and one.rows << one.first_row & other.rows << other.first_row
    )


def merged(areas: Iterable[Footprint]) -> list[Footprint]:
    """The same bytes in fewer parts: a grid of tiles becomes one."""
    rows_of: dict[int, int] = defaultdict(int)
    for area in areas:
        rows_of[area.columns] |= area.rows << area.first_row
    columns_of: dict[int, int] = defaultdict(int)
    for columns, rows in rows_of.items():
        columns_of[rows] |= columns
    return [Footprint(rows, 0, columns) for rows, columns in columns_of.items()]


class Written(dict[Allocation, "Coverage | None"]):
    """What has been written of each allocation. None means all of it, or that nobody can tell."""

    def add(self, tensor: Tensor) -> None:
        allocation = tensor.allocation
        area = None if tensor.layout is allocation.layout else footprint(tensor)
        if area is None:
            self[allocation] = None
            return
        if allocation not in self:
            self[allocation] = Coverage()
        if coverage := self[allocation]:
            coverage.add(area)

    def gaps(self, tensor: Tensor) -> list[tuple[int, int]]:
        """The parts of a view that are certainly unwritten."""
        coverage = self.get(tensor.allocation, _NOTHING)
        if coverage is None or tensor.allocation.suspect:
            return []
        area = footprint(tensor)
        return coverage.missing(area) if area else []


_NOTHING = Coverage()
