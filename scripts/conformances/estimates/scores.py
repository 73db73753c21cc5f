"""How well predictions match measurements, in size and in order."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from conformances.estimates.measurements import Measurement

#: Variants closer than this are a tie: repeated runs differ by nearly as much.
DISTINCT = 0.03


@dataclass(frozen=True)
class Prediction:
    measurement: Measurement
    #: Microseconds, by model.
    times: dict[str, float]
    #: The estimator's busiest engine.
    busiest: str

    def error(self, model: str) -> float:
        return self.times[model] / self.measurement.latency_us - 1


@dataclass(frozen=True)
class Score:
    median: float
    worst: float
    ordered: int
    pairs: int


def score(predictions: Sequence[Prediction], model: str) -> Score:
    """A model that gives two distinct variants the same time has not ordered them."""
    errors = [abs(each.error(model)) for each in predictions]
    by_latency = sorted(predictions, key=lambda each: each.measurement.latency_us)
    ordered = [
        fast.times[model] < slow.times[model]
        for fast, slow in itertools.combinations(by_latency, 2)
        if fast.measurement.problem == slow.measurement.problem
        and slow.measurement.latency_us > fast.measurement.latency_us * (1 + DISTINCT)
    ]
    return Score(statistics.median(errors), max(errors), sum(ordered), len(ordered))
