"""Advice as data."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from neuron_kit.profile.profile import Profile


class Line(NamedTuple):
    file: str
    number: int


@dataclass(frozen=True)
class Recommendation:
    id: str
    title: str
    symptom: str
    #: Costliest first. Empty where the profile has no source locations.
    lines: tuple[Line, ...]
    change: str
    speedup: float
    basis: str
    effort: str
    trade_offs: str

    def to_json(self) -> dict[str, Any]:
        lines = [{"file": line.file, "line": line.number} for line in self.lines]
        return {**asdict(self), "lines": lines, "speedup": round(self.speedup, 3)}


@dataclass(frozen=True)
class Advice:
    profile: Profile
    recommendations: list[Recommendation]
    near_bound: bool
    #: How close the kernel is to its bound, and what the profile cannot show.
    notes: list[str]
    #: Every source line that the profile mentions, those of the recommendations first.
    lines: list[Line]

    def to_json(self) -> dict[str, Any]:
        return {
            **self.profile.to_json(),
            "recommendations": [one.to_json() for one in self.recommendations],
            "near_bound": self.near_bound,
            "advice_notes": self.notes,
        }
