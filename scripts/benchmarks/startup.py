"""What the command costs before it does any work."""

from collections.abc import Iterator

from benchmarks import LAUNCHER, Bench, Figure

COMPLETE = "_NEURON_KIT_COMPLETE=bash_complete COMP_WORDS='neuron-kit ch' COMP_CWORD=1"


def measure(bench: Bench) -> Iterator[Figure]:
    workspace = bench.workspace()
    yield bench.ratio(
        "--help",
        lambda: bench.run(f"{LAUNCHER} --help", workspace),
        expect=lambda output: "Commands:" in output,
        limit=6,
    )
    yield bench.ratio(
        "completing a command's name",
        lambda: bench.run(f"{COMPLETE} {LAUNCHER}", workspace),
        expect=lambda output: output == "plain,check\n",
    )
