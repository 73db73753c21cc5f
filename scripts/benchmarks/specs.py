"""Writing each kind of kernel spec, and what `spec prove` adds to a check."""

from collections.abc import Iterator
from functools import partial

from benchmarks import LAUNCHER, Bench, Figure

#: Each command, with a word that its output must hold.
COMMANDS = {
    "spec kernel scale --inputs 'x=float32[300,77]'": "Wrote",
    "spec optimise matmul.py --speedup 1.2": "Baseline",
    "check matmul.py": "passed",
    "spec prove check matmul.py": "passed",
}


def measure(bench: Bench) -> Iterator[Figure]:
    workspace = bench.workspace()
    for command, word in COMMANDS.items():
        action = partial(bench.run, f"{LAUNCHER} {command}", workspace)
        yield bench.ratio(command, action, lambda output, word=word: word in output)
