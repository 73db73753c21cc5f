"""`neuron-kit docs` in a new process, beside `--version`, which is Python and click alone."""

from collections.abc import Iterator

from benchmarks import LAUNCHER, Bench, Figure

QUESTION = "how do I add a bias vector to every row of a tile"
CASES = (
    ("start-up alone: --version", "--version", "neuron-kit", None),
    ("docs, by name", "docs nc_matmul", "# nisa.nc_matmul", 10),
    ("docs, by search", f"docs {QUESTION}", "# pytorch-operations", 10),
)


def measure(bench: Bench) -> Iterator[Figure]:
    workspace = bench.workspace()
    for name, arguments, start, limit in CASES:
        yield bench.ratio(
            name,
            lambda arguments=arguments: bench.run(f"{LAUNCHER} {arguments}", workspace),
            expect=lambda output, start=start: output.startswith(start),
            limit=limit,
        )
    yield bench.ratio(
        "docs, building its index",
        lambda: bench.run(f"{LAUNCHER} docs nc_matmul", workspace),
        expect=lambda output: output.startswith("# nisa.nc_matmul"),
        prepare=lambda: bench.run('rm -rf "$NEURON_KIT_HOME/docs"', workspace),
    )
