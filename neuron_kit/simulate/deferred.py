"""Contents that are described instead of computed, so that neighbours can be joined first."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from neuron_kit.nki.core import Array
from neuron_kit.simulate.formats import FLOAT32, STORAGE, cast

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

    def plus(self, left: Window, right: Window) -> Product | None:
        """One longer contraction, if both operands go on where these end."""
        lefts, rights = self.left.above(left), self.right.above(right)
        return Product(lefts, rights, self.dtype) if lefts and rights else None

    def array(self) -> Array:
        return cast(multiply(self.left.array(), self.right.array()), self.dtype)

    def store(self, out: Array) -> None:
        left, right = self.left.array(), self.right.array()
        if left.dtype == right.dtype == FLOAT32 and self.dtype == "float32":
            np.matmul(left.T, right, out=out)
            return
        for row in range(0, out.shape[0], _BLOCK):
            for column in range(0, out.shape[1], _BLOCK):
                rows, columns = slice(row, row + _BLOCK), slice(column, column + _BLOCK)
                out[rows, columns] = cast(multiply(left[:, rows], right[:, columns]), self.dtype)


def multiply(left: Array, right: Array) -> Array:
    """`left.T @ right` in float32."""
    return left.astype(FLOAT32, copy=False).T @ right.astype(FLOAT32, copy=False)


class Delivery(NamedTuple):
    """A product on its way to a place in HBM."""

    place: Window
    product: Product

    def joined(self, later: Delivery) -> Delivery | None:
        """One larger product, if the two are neighbouring blocks of it."""
        (left, right, dtype), other = self.product, later.product
        place = None
        if left.same(other.left) and (rights := right.beside(other.right)):
            place, right = self.place.beside(later.place), rights
        elif right.same(other.right) and (lefts := left.beside(other.left)):
            place, left = self.place.above(later.place), lefts
        if place and place.is_row_major() and dtype == other.dtype:
            return Delivery(place, Product(left, right, dtype))
        return None
