"""What `run` adds to each Python process that a script starts."""

from collections.abc import Iterator

from benchmarks import LAUNCHER, Bench, Figure

CHILDREN = """\
import os, statistics, subprocess, sys, time

def start(*options):
    started = time.perf_counter()
    subprocess.run([sys.executable, *options, "-c", "pass"], check=True)
    return time.perf_counter() - started

print(statistics.median(start() / start("-E") for _ in range(int(sys.argv[1]))))
"""


def measure(bench: Bench) -> Iterator[Figure]:
    workspace = bench.workspace()
    (workspace / "children.py").write_text(CHILDREN)
    ratio = float(bench.run(f"{LAUNCHER} run children.py {bench.samples}", workspace))
    yield Figure("run: a child process, against one outside a run", ratio, "x")
