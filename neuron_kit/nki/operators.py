"""`nl.add`, `nl.exp` and the like: values for `op=`, which can also be called on tiles."""

from __future__ import annotations

from typing import Any

#: What an operator can be, for an instruction that takes one.
ARITHMETIC, BITVEC, UNARY, REDUCTION, ACTIVATION = (
    "a binary arithmetic operator",
    "a bitwise operator",
    "a unary arithmetic operator",
    "a reduction",
    "an activation function",
)


class Operator:
    __slots__ = ("__name__", "arity", "roles")

    def __init__(self, name: str, arity: int, *roles: str) -> None:
        self.__name__ = name
        self.arity = arity
        self.roles = frozenset(roles)

    def __call__(self, x: Any, y: Any = None, dtype: Any = None) -> Any:
        from neuron_kit.nki.language.math import apply

        if self.arity == 1 and dtype is None:
            y, dtype = None, y
        return apply(self, x, y, dtype)

    def __repr__(self) -> str:
        return f"nl.{self.__name__}"


_FAMILIES: dict[str, tuple[Any, ...]] = {
    "add subtract multiply maximum minimum": (2, ARITHMETIC, REDUCTION),
    "logical_and logical_or logical_xor": (2, ARITHMETIC, REDUCTION),
    "equal not_equal less less_equal greater greater_equal": (2, ARITHMETIC),
    "power abs_max abs_min bypass": (2, ARITHMETIC),
    "bitwise_and bitwise_or bitwise_xor": (2, BITVEC, REDUCTION),
    "left_shift right_shift": (2, BITVEC),
    "invert": (1, BITVEC),
    "abs square relu rsqrt reciprocal": (1, UNARY, ACTIVATION),
    "logical_not": (1, UNARY),
    "copy sigmoid prelu tanh softplus mish exp log sin arctan sqrt sign": (1, ACTIVATION),
    "gelu gelu_dx gelu_apprx_tanh gelu_apprx_sigmoid gelu_apprx_sigmoid_dx": (1, ACTIVATION),
    "silu silu_dx erf erf_dx log1p": (1, ACTIVATION),
    # No single instruction computes these.
    "divide mod fmod average": (2,),
    "cos tan ceil floor trunc negative": (1,),
}

FROM_TRN3 = ("abs_max", "abs_min", "log1p")

OPERATORS = {
    name: Operator(name, *traits) for names, traits in _FAMILIES.items() for name in names.split()
}
