"""Turn probed values back into formulas over the Hugging Face configuration.

A port holds no sizes, so that the code verified on a tiny model is the code that runs the real
one. A probe only yields numbers; this module searches for the plainest expression in `hf` (the
configuration) and `layer` that yields those numbers for the real model and the tiny one alike.
"""

from __future__ import annotations

import keyword
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from neuron_kit.port.traits import Traits

#: Probes read float32 tensors.
TOLERANCE = 2e-6

#: What the names in an expression stand for, and the value that it must have there.
Case = tuple[dict[str, Any], Any]


@dataclass(frozen=True)
class Witness:
    """A configuration, as NxDI presents it to a port, and the traits probed from it."""

    hf: SimpleNamespace
    traits: Traits

    @classmethod
    def of(cls, config: Any, traits: Traits) -> Witness:
        settings = config.to_dict()
        nested = {k: SimpleNamespace(**settings[k]) for k in config.sub_configs if settings.get(k)}
        return cls(SimpleNamespace(**{**settings, **nested}), traits)


class Formulas:
    """Each search returns Python source, or None if no candidate fits every witness."""

    def __init__(self, witnesses: Sequence[Witness], functions: Mapping[str, Any]) -> None:
        self.witnesses = witnesses
        self.functions = functions
        self.settings = dict(_settings(witnesses[0].hf, "hf"))

    def named(self, pattern: str) -> list[str]:
        """The numeric settings whose name matches, in the order of the pattern's alternatives."""
        numbers = [name for name, value in self.settings.items() if type(value) in (int, float)]
        found = (name for part in pattern.split("|") for name in numbers if re.search(part, name))
        return list(dict.fromkeys(found))

    def filled(self, formula: str) -> list[str]:
        """`formula` with each setting that its `<pattern>` names, if it has one."""
        slot = re.search("<(.+)>", formula)
        return (
            [formula.replace(slot[0], name) for name in self.named(slot[1])] if slot else [formula]
        )

    def for_model(self, read: Callable[[Traits], Any], candidates: Sequence[str]) -> str | None:
        cases = [(self._names(witness), read(witness.traits)) for witness in self.witnesses]
        return self._search(cases, candidates)

    def for_layers(
        self, read: Callable[[Traits, int], Any], candidates: Sequence[str]
    ) -> str | None:
        by_witness = [
            [
                ({**self._names(witness), "layer": layer}, read(witness.traits, layer))
                for layer in range(len(witness.traits.layers))
            ]
            for witness in self.witnesses
        ]
        return self._piecewise(by_witness, candidates)

    def _piecewise(self, by_witness: list[list[Case]], candidates: Sequence[str]) -> str | None:
        """One formula if it serves all layers; else set aside the layers like the first."""
        cases = [case for group in by_witness for case in group]
        if whole := self._search(cases, candidates):
            return whole
        alike = [[case for case in group if _same(case[1], group[0][1])] for group in by_witness]
        rest = [[case for case in group if not _same(case[1], group[0][1])] for group in by_witness]
        if not rest[0]:
            return None
        chosen = [case for group in alike for case in group]
        marks = [(names, True) for names, _ in chosen]
        marks += [(names, False) for group in rest for names, _ in group]
        listed = f"layer in {tuple(names['layer'] for names, _ in alike[0])}"
        condition = _first_fit(marks, [*self._conditions(), listed])
        value, otherwise = self._search(chosen, candidates), self._piecewise(rest, candidates)
        if (value, otherwise) == ("True", "False"):
            return condition
        if (value, otherwise) == ("False", "True"):
            return condition and f"not ({condition})"
        return condition and value and otherwise and f"{value} if {condition} else {otherwise}"

    def _search(self, cases: list[Case], candidates: Sequence[str]) -> str | None:
        value = cases[0][1]
        constant = [repr(value)] if value is None or isinstance(value, int | float) else []
        return _first_fit(cases, [*candidates, *constant, *self.named("")])

    def _conditions(self) -> Iterator[str]:
        for name, value in self.settings.items():
            if isinstance(value, list) and all(isinstance(item, str | int) for item in value):
                yield from (f"{name}[layer] == {item!r}" for item in dict.fromkeys(value))
                yield from (f"layer in {name}", f"layer not in {name}")
        for number in (*self.named("layer|dense|pattern|step|interval|freq"), "2", "3", "4"):
            yield from (f"layer < {number}", f"layer % {number} == 0")
            yield f"(layer + 1) % {number} != 0"

    def _names(self, witness: Witness) -> dict[str, Any]:
        traits = witness.traits
        return {
            **self.functions,
            "hf": witness.hf,
            "hidden_size": traits.hidden_size,
            "heads": traits.num_heads,
            "head_dim": traits.head_dim,
            "depth": len(traits.layers),
        }


def _settings(holder: SimpleNamespace, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in vars(holder).items():
        # Names become source code, and config.json is somebody else's file.
        if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) or keyword.iskeyword(name):
            continue
        if isinstance(value, SimpleNamespace):
            yield from _settings(value, f"{prefix}.{name}")
        else:
            yield f"{prefix}.{name}", value


def _first_fit(cases: list[Case], candidates: Iterable[str]) -> str | None:
    for candidate in candidates:
        try:
            code = compile(candidate, "<formula>", "eval")
            if all(_same(eval(code, dict(names)), value) for names, value in cases):
                return candidate
        except (ArithmeticError, AttributeError, LookupError, NameError, TypeError, ValueError):
            continue
    return None


def _same(found: Any, wanted: Any) -> bool:
    if isinstance(wanted, list | tuple):
        sized = isinstance(found, list | tuple) and len(found) == len(wanted)
        return sized and all(map(_same, found, wanted))
    if isinstance(wanted, float):
        return type(found) in (int, float) and math.isclose(found, wanted, rel_tol=TOLERANCE)
    return type(found) is type(wanted) and bool(found == wanted)
