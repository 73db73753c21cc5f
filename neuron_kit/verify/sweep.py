"""Other sizes of an example, and the smallest of them that fails."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from neuron_kit.arguments import TensorSpec
from neuron_kit.verify.samples import input_bytes, leaves, map_leaves

#: Around the edges of a partition tile and of a PSUM bank, with whole and ragged multiples.
_SIZES = (1, 2, 37, 64, 127, 128, 129, 256, 300, 511, 512, 513, 1024, 1100)
_TUNING = re.compile("tile|block|chunk", re.IGNORECASE)
Example = Mapping[str, Any]


@dataclass
class Sweep:
    smallest_failure: Example | None = None
    tried: dict[tuple[int, ...], bool | None] = field(default_factory=dict)


def sweep(example: Example, passes: Callable[[Example], bool | None]) -> Sweep:
    """`passes` gives None for sizes that the kernel or its reference refuses.

    Dimensions of equal size are taken to be one dimension, and change together.
    """
    specs = [leaf for leaf in leaves(example) if isinstance(leaf, TensorSpec)]
    base = tuple(sorted({size for spec in specs for size in spec.shape if size > 1}))
    result = Sweep()

    def resized(sizes: tuple[int, ...]) -> Example:
        return _resized(example, dict(zip(base, sizes, strict=True)))

    def fails(sizes: tuple[int, ...]) -> bool:
        if sizes not in result.tried:
            result.tried[sizes] = passes(resized(sizes))
        return result.tried[sizes] is False

    def neighbours(sizes: tuple[int, ...]) -> list[tuple[int, ...]]:
        changed = {
            (*sizes[:at], other, *sizes[at + 1 :])
            for at, size in enumerate(base)
            for other in (*_SIZES, size - 1, size, size + 1, 2 * size)
            if other <= max(8 * size, 129)
        }
        return sorted(changed, key=lambda each: (weight(each), each))

    def weight(sizes: tuple[int, ...]) -> int:
        return input_bytes(resized(sizes))

    failing = next(filter(fails, neighbours(base)), None)
    while failing:
        result.smallest_failure, limit = resized(failing), weight(failing)
        smaller = [sizes for sizes in neighbours(failing) if weight(sizes) < limit]
        failing = next(filter(fails, smaller), None)
    return result


def _resized(example: Example, sizes: Mapping[int, int]) -> Example:
    def leaf(value: Any) -> Any:
        if not isinstance(value, TensorSpec):
            return value
        return TensorSpec(value.dtype, tuple(sizes.get(size, size) for size in value.shape))

    # A whole number that equals a dimension, such as `hidden=512`, states that dimension.
    return {
        name: sizes.get(value, value)
        if type(value) is int and not _TUNING.search(name)
        else map_leaves(value, leaf)
        for name, value in example.items()
    }
