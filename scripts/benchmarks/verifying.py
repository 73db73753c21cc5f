"""How well the default tolerances tell the gallery's correct results from slightly wrong ones."""

from collections.abc import Iterator

import numpy as np

from benchmarks import CHECKOUT, Bench, Figure
from neuron_kit.load.kernels import find_kernels
from neuron_kit.load.loader import Loader
from neuron_kit.load.source import read_source
from neuron_kit.testing import KernelError, load_kernel

SEEDS = 3


def _one_row_repeated(result):
    result[..., -1, :] = result[..., -2, :] + (result[..., -1, :] == result[..., -2, :])
    return result


def _last_column_lost(result):
    result[..., -1] = 0
    return result


FAULTS = (lambda result: result * 1.01, _one_row_repeated, _last_column_lost)


def measure(bench: Bench) -> Iterator[Figure]:
    correct, faulty = [], []
    for path in sorted((CHECKOUT / "examples" / "gallery").glob("*.py")):
        source = read_source(path)
        for site in find_kernels(source):
            kernel = load_kernel(path, site.name)
            reference = Loader([path.parent]).load(source, f"{site.name}_reference")
            for inputs, _ in site.inputs:
                correct += [_passes(kernel, reference, inputs, seed) for seed in range(SEEDS)]
                faulty += [_passes(kernel, _with(fault, reference), inputs, 0) for fault in FAULTS]
    yield Figure(
        "verify: correct results failed", correct.count(False), "", 0, f"of {len(correct)}"
    )
    yield Figure("verify: wrong results passed", faulty.count(True), "", 0, f"of {len(faulty)}")


def _with(fault, reference):
    return lambda **arguments: fault(np.array(reference(**arguments), np.float32))


def _passes(kernel, reference, inputs, seed):
    try:
        return bool(kernel.verify(reference, inputs, seed=seed))
    except KernelError:
        return False
