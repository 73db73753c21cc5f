"""`neuron-kit check` in a new process, with no watcher and no stored verdict."""

from collections.abc import Iterator

from benchmarks import LAUNCHER, Bench, Figure, matmul


def measure(bench: Bench) -> Iterator[Figure]:
    workspace = bench.workspace()
    yield bench.ratio(
        "cold check",
        lambda: bench.run(f"{LAUNCHER} check matmul.py", workspace),
        expect=lambda output: output.startswith("passed"),
        limit=15,
        prepare=lambda: (workspace / "matmul.py").write_text(matmul()),
    )
