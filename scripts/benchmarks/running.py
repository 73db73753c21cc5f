"""What `run` adds to a script, and to each Python process that the script starts."""

from collections.abc import Iterator

from benchmarks import LAUNCHER, Bench, Figure

SCRIPT = """\
import numpy as np
from matmul import matmul

left = np.ones((512, 512), np.float32)
print(matmul(left, left)[0, 0])
"""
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
    (workspace / "script.py").write_text(SCRIPT)
    (workspace / "children.py").write_text(CHILDREN)
    yield bench.ratio(
        "run: a 512 matmul, simulated and recorded",
        lambda: bench.run(f"{LAUNCHER} run script.py", workspace),
        lambda output: output == "512.0\n",
    )
    ratio = float(bench.run(f"{LAUNCHER} run children.py {bench.samples}", workspace))
    yield Figure("run: a child process, against one outside a run", ratio, "x")
