"""Collect what the probes find, and compare tensors."""

from __future__ import annotations

import inspect
import itertools
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from neuron_kit.port.probe.hollow import LENGTH, Event
from neuron_kit.port.probe.reference import normalize
from neuron_kit.port.traits import Layout, Norm, Rope, Unsupported, Weight


class Gap(Exception):
    """The model does something that no trait describes."""

    def __init__(self, trait: str, explanation: str, module: Any) -> None:
        super().__init__(explanation)
        self.unsupported = Unsupported(trait, explanation, location(module))


def location(module: Any) -> str:
    code = inspect.unwrap(getattr(type(module), "forward", type(module).__init__)).__code__
    path = re.sub(r".*/(?=(transformers|torch|transformers_modules)/)", "", code.co_filename)
    return f"{path}:{code.co_firstlineno}"


def template(name: str) -> str:
    return re.sub(r"\.\d+\.", ".{layer}.", name, count=1)


def same(a: Tensor, b: Tensor, tolerance: float = 2e-5) -> bool:
    if a.numel() != b.numel():
        return False
    return bool((a.flatten() - b.flatten()).abs().max() <= tolerance * b.abs().max())


def ratio(a: Tensor, b: Tensor) -> float:
    """The factor that takes `b` closest to `a`."""
    a, b = a.flatten().double(), b.flatten().double()
    return float(a @ b / (b @ b))


def by_head(x: Tensor, head_dim: int) -> Tensor:
    """[position, head, dimension], from whichever order a family keeps.

    Where there are as many heads as positions, heads are taken to come first, as in a product.
    """
    axis = max(axis for axis, size in enumerate(x.shape[:-1]) if size == LENGTH)
    return x.movedim(axis, 0).reshape(LENGTH, -1, head_dim)


class Findings:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.values: dict[str, Any] = {}
        self.norms: dict[str, Norm] = {}
        self.ropes: list[Rope] = []
        self.weights: dict[str, Weight] = {}
        #: What all layers must share, though it is no trait of its own.
        self.layouts: dict[str, Any] = {}
        self.gaps: dict[str, Unsupported] = {}
        self._constants = [1.0]
        for value in vars(model.config).values():
            if type(value) in (int, float) and value > 0:
                self._constants += [float(value), 1 / value, value**0.5, value**-0.5]

    def snap(self, measured: float, *likely: float) -> float:
        """Removes rounding noise from a measurement, where a known constant explains it."""
        for constant in (*likely, *self._constants):
            if math.isclose(measured, constant, rel_tol=3e-6):
                return constant
        self._constants.append(float(f"{measured:.7g}"))
        return self._constants[-1]

    def note(self, module: Any, **values: Any) -> None:
        for trait, value in values.items():
            self.agree(self.values, trait, value, module)

    def gap(self, gap: Gap) -> None:
        """One entry for each trait, with every distinct explanation."""
        new = gap.unsupported
        old = self.gaps.setdefault(new.trait, new)
        if new.explanation not in old.explanation:
            self.gaps[new.trait] = old._replace(explanation=f"{old.explanation} {new.explanation}")

    @contextmanager
    def apart(self) -> Iterator[None]:
        """A gap ends this block only, so that it hides no other finding."""
        try:
            yield
        except Gap as gap:
            self.gap(gap)

    def weight(self, role: str, weight: Weight, in_layer: bool = True) -> None:
        name = "layers.{layer}." + role if in_layer else role
        self.agree(self.weights, name, weight, self.model)

    def map(self, role: str, event: Event, layout: Layout = "whole") -> None:
        path = template(event.name)
        for part in ("weight", "bias"):
            if isinstance(getattr(event.module, part, None), Tensor):
                transposed = part == "weight" and isinstance(event.module, Conv1D)
                weight = Weight(f"{path}.{part}", layout, transposed)
                self.weight(f"{role}.{part}", weight, "{layer}" in path)

    def norm(self, role: str, event: Event) -> None:
        self.agree(self.norms, role, _fit_norm(event), event.module)
        self.map(role, event)

    def agree(self, known: dict[str, Any], name: str, value: Any, module: Any) -> None:
        if known.setdefault(name, value) != value:
            raise Gap("unlike layers", f"Layers differ in {name}.", module)


def _fit_norm(event: Event) -> Norm:
    module = event.module
    weight, bias = (getattr(module, part, None) for part in ("weight", "bias"))
    if weight is None or weight.ndim == 1:
        stated = [value for name, value in vars(module).items() if "eps" in name]
        # Small enough for epsilon to matter, and off centre so that the mean does.
        x = (torch.randn_like(event.input) + 1) * 2e-3
        seen = module.forward(x)
        for kind, offset, eps in itertools.product(
            ("rms", "layer"), (0.0, 1.0), (*stated, 1e-5, 1e-6)
        ):
            norm = Norm(kind, eps, offset, weight is not None, bias is not None)
            if same(normalize(x, norm, weight, bias), seen):
                return norm
    why = f"{template(event.name)} is not an RMSNorm or LayerNorm with one vector of scales."
    raise Gap("norm", why, module)
