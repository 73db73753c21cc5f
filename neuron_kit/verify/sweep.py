"""Other sizes of an example, and the smallest of them that fails."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from neuron_kit.arguments import TensorSpec
from neuron_kit.verify.samples import input_bytes, leaves, map_leaves

#: Around the edges of a partition tile and of a PSUM bank, with whole and ragged multiples.
_SIZES = (1, 2, 37, 64, 127, 128, 129, 256, 300, 511, 512, 513, 1024, 1100)
_TUNING = re.compile("tile|block|chunk", re.IGNORECASE)
#: Subsets that are tried of the axes of one size. That is all of them for up to eight axes.
_MOST_SUBSETS = 256
Example = Mapping[str, Any]
#: The size of every axis of every tensor, in order.
_Sizes = tuple[int, ...]
#: Positions in those sizes that change together.
_Dimension = tuple[int, ...]


@dataclass
class Sweep:
    smallest_failure: Example | None = None
    tried: dict[tuple[int, ...], bool | None] = field(default_factory=dict)


def sweep(example: Example, passes: Callable[[Example], bool | None]) -> Sweep:
    """`passes` gives None for sizes that the kernel or its reference refuses."""
    base = tuple(
        size for leaf in leaves(example) if isinstance(leaf, TensorSpec) for size in leaf.shape
    )
    result = Sweep()

    def verdict(sizes: _Sizes) -> bool | None:
        if sizes not in result.tried:
            result.tried[sizes] = passes(_resized(example, base, sizes))
        return result.tried[sizes]

    def fails(sizes: _Sizes) -> bool:
        return verdict(sizes) is False

    def weight(sizes: _Sizes) -> int:
        return input_bytes(_resized(example, base, sizes))

    def neighbours(sizes: _Sizes) -> list[_Sizes]:
        changed = {
            _with(sizes, axes, other)
            for axes in dimensions
            for size in [base[axes[0]]]
            for other in (*_SIZES, size - 1, size, size + 1, 2 * size)
            if other <= max(8 * size, 129)
        }
        return sorted(changed, key=lambda each: (weight(each), each))

    stated = {value for name, value in example.items() if _states_size(name, value)}
    dimensions = list(_dimensions(base, stated, lambda sizes: verdict(sizes) is not None))
    failing = next(filter(fails, neighbours(base)), None)
    while failing:
        result.smallest_failure, limit = _resized(example, base, failing), weight(failing)
        smaller = [sizes for sizes in neighbours(failing) if weight(sizes) < limit]
        failing = next(filter(fails, smaller), None)
    return result


def _dimensions(
    base: _Sizes, stated: set[int], accepted: Callable[[_Sizes], bool]
) -> Iterator[_Dimension]:
    """Axes of one size, and the smallest sets of them that can be doubled without the rest.

    A square example would otherwise hide a kernel that takes M for N.
    """
    for size in sorted(set(base) - {0, 1}):
        equal = tuple(at for at, each in enumerate(base) if each == size)
        yield equal
        if size in stated:
            # Nothing tells which of the axes the argument would have to follow.
            continue
        subsets = (
            axes for count in range(1, len(equal)) for axes in itertools.combinations(equal, count)
        )
        taken: set[int] = set()
        for axes in itertools.islice(subsets, _MOST_SUBSETS):
            if taken.isdisjoint(axes) and accepted(_with(base, axes, 2 * size)):
                taken.update(axes)
                yield axes


def _with(sizes: _Sizes, axes: _Dimension, size: int) -> _Sizes:
    return tuple(size if at in axes else each for at, each in enumerate(sizes))


def _states_size(name: str, value: object) -> bool:
    """A whole number that equals a dimension, such as `hidden=512`, states that dimension."""
    return type(value) is int and not _TUNING.search(name)


def _resized(example: Example, base: _Sizes, sizes: _Sizes) -> Example:
    remaining, changes = iter(sizes), dict(zip(base, sizes, strict=True))

    def leaf(value: Any) -> Any:
        if not isinstance(value, TensorSpec):
            return value
        return TensorSpec(value.dtype, tuple(next(remaining) for _ in value.shape))

    return {
        name: changes.get(value, value) if _states_size(name, value) else map_leaves(value, leaf)
        for name, value in example.items()
    }
