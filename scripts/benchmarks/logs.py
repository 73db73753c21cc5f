"""`explain --log` on 500 MB from a pipe, with the cause at the very end."""

import subprocess
import sys
import time
from collections.abc import Iterator

from benchmarks import Bench, Figure

MEGABYTES = 500
LINE = "2026-01-05T10:00:01Z INFO 4242 [job.WalrusDriver.0]: pass 17 finished after 0.031 seconds\n"
WRITE = f"""
import sys
for _ in range({MEGABYTES}):
    sys.stdout.write({LINE!r} * {10**6 // len(LINE)})
print("[NCC_INLA001] Allocated memory out of bound")
"""
EXPLAIN = """
import atexit, resource, runpy, sys
atexit.register(lambda: print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))
sys.argv[1:] = ["explain", "--log", "-"]
runpy.run_module("neuron_kit", run_name="__main__")
"""
COUNT = "import sys; print(sum(1 for _ in sys.stdin))"


def measure(bench: Bench) -> Iterator[Figure]:
    baseline, _ = _consume(COUNT)
    seconds, output = _consume(EXPLAIN)
    if not output.startswith("error[NCC_INLA001]"):
        raise SystemExit(f"the wrong output, so no figure:\n{output}")
    peak = int(output.split()[-1]) / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    yield Figure(f"peak memory, explaining a {MEGABYTES} MB log", peak, "MiB", 100)
    detail = f"{seconds:.1f} s against {baseline:.1f} s"
    yield Figure("its time, against counting the lines", seconds / baseline, "x", None, detail)


def _consume(program: str) -> tuple[float, str]:
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, "-c", WRITE], stdout=subprocess.PIPE) as writer:
        # Through a shell that stays: on Linux a child's peak memory starts from its parent's.
        command = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-c", program]
        reader = subprocess.run(command, stdin=writer.stdout, capture_output=True, text=True)
    return time.perf_counter() - started, reader.stdout + reader.stderr
