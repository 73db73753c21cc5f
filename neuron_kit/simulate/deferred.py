"""Contents that are described instead of computed, so that neighbours can be joined first."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from neuron_kit.nki.core import Array
from neuron_kit.nki.hardware import PARTITIONS
from neuron_kit.simulate.formats import STORAGE, cast, to_float32

#: Large products are computed in blocks, which bounds the float32 copies of narrow operands.
_BLOCK = 2048


class Window(NamedTuple):
    """A matrix inside a buffer. Addresses and steps are in bytes."""

    buffer: Array
    address: int
    rows: int
    columns: int
    row_step: int
    column_step: int
    dtype: str

    def array(self) -> Array:
        buffer, address, rows, columns, row_step, column_step, dtype = self
        return np.ndarray((rows, columns), STORAGE[dtype], buffer, address, (row_step, column_step))

    def same(self, other: Window) -> bool:
        return self.buffer is other.buffer and self[1:] == other[1:]

    def above(self, other: Window) -> Window | None:
        """Both as one, if `other` holds the next rows."""
        buffer, address, rows, columns, row_step, column_step, dtype = self
        follows = other.buffer is buffer and other.address == address + rows * row_step
        if follows and other[3:] == self[3:]:
            return Window(buffer, address, rows + other.rows, columns, row_step, column_step, dtype)
        return None

    def beside(self, other: Window) -> Window | None:
        """Both as one, if `other` holds the next columns."""
        buffer, address, rows, columns, row_step, column_step, dtype = self
        follows = other.buffer is buffer and other.address == address + columns * column_step
        if follows and other.rows == rows and other[4:] == self[4:]:
            columns += other.columns
            return Window(buffer, address, rows, columns, row_step, column_step, dtype)
        return None

    def is_row_major(self) -> bool:
        """Whether the rows follow each other without overlapping."""
        return 0 < self.columns * self.column_step <= self.row_step


class Product(NamedTuple):
    """`left.T @ right`, summed in float32 and then rounded to `dtype`. The buffers never change."""

    left: Window
    right: Window
    dtype: str

    @property
    def shape(self) -> tuple[int, int]:
        return self.left.columns, self.right.columns

    def joined(self, other: Deferred, join: Join) -> Product | None:
        """The product with more columns or more rows, if `other` supplies them."""
        if type(other) is not Product:
            return None
        if join is Window.beside:
            right = self.right.beside(other.right) if self.left.same(other.left) else None
            return right and self._replace(right=right)
        left = self.left.beside(other.left) if self.right.same(other.right) else None
        return left and self._replace(left=left)

    def plus(self, left: Window, right: Window) -> Product | None:
        """One longer contraction, if both operands go on where these end."""
        lefts, rights = self.left.above(left), self.right.above(right)
        return Product(lefts, rights, self.dtype) if lefts and rights else None

    def array(self) -> Array:
        return cast(multiply(self.left.array(), self.right.array()), self.dtype)

    def store(self, out: Array) -> None:
        left, right = self.left.array(), self.right.array()
        if _is_float32(self):
            np.matmul(left.T, right, out=out)
            return
        for row in range(0, out.shape[0], _BLOCK):
            for column in range(0, out.shape[1], _BLOCK):
                rows, columns = slice(row, row + _BLOCK), slice(column, column + _BLOCK)
                out[rows, columns] = cast(multiply(left[:, rows], right[:, columns]), self.dtype)


def multiply(left: Array, right: Array) -> Array:
    """`left.T @ right` in float32."""
    return to_float32(left).T @ to_float32(right)


class Combination(NamedTuple):
    """A function of two matrices, element by element in float32, rounded to `dtype`."""

    function: Callable[..., Array]
    left: Window
    right: Window
    dtype: str

    @property
    def shape(self) -> tuple[int, int]:
        return self.left.rows, self.left.columns

    def joined(self, other: Deferred, join: Join) -> Combination | None:
        if type(other) is not Combination or other.function is not self.function:
            return None
        left, right = join(self.left, other.left), join(self.right, other.right)
        return Combination(self.function, left, right, self.dtype) if left and right else None

    def _of(self, left: Array, right: Array) -> Array:
        values = self.function(to_float32(left), to_float32(right))
        return cast(values, self.dtype)

    def array(self) -> Array:
        return self._of(self.left.array(), self.right.array())

    def store(self, out: Array) -> None:
        left, right = self.left.array(), self.right.array()
        if isinstance(self.function, np.ufunc) and _is_float32(self):
            self.function(left, right, out=out)
            return
        for row in range(0, out.shape[0], PARTITIONS):
            rows = slice(row, row + PARTITIONS)
            out[rows] = self._of(left[rows], right[rows])


Deferred: TypeAlias = Product | Combination
#: `Window.above` or `Window.beside`.
Join: TypeAlias = Callable[[Window, Window], Window | None]


def _is_float32(work: Deferred) -> bool:
    return work.dtype == work.left.dtype == work.right.dtype == "float32"


class Delivery(NamedTuple):
    """A result on its way to a place in HBM."""

    place: Window
    work: Deferred
    #: The core, and how many messages the cores had exchanged.
    sender: tuple[int, int]

    def joined(self, later: Delivery) -> Delivery | None:
        """One larger result, if the two are neighbouring blocks of it."""
        for join in (Window.beside, Window.above):
            place = join(self.place, later.place)
            if place and place.is_row_major() and (work := self.work.joined(later.work, join)):
                return Delivery(place, work, later.sender)
        return None
