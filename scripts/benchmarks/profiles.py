"""`profile summary` on a synthetic Parquet profile of ten million instructions."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from benchmarks import Bench, Figure

ROWS = 10_000_000
MOST_SAMPLES = 5
_ENGINES = ("tensor", "vector", "scalar", "gpsimd")
TABLES = {
    "Instruction": f"""
        SELECT range AS id, range * 50 AS start_ts, (40 + hash(range) % 150)::BIGINT AS duration_ns,
            start_ts + duration_ns AS end_ts,
            ['Tensor', 'Vector', 'Scalar', 'GpSimd', 'Sync'][range % 5 + 1] AS engine,
            '/home/user/kernel.py:' || hash(range) % 300 AS bir_debug_info_source_location,
            bir_debug_info_source_location AS nki_source_location FROM range({ROWS})""",
    "DmaPacketAggregated": f"""
        SELECT range AS id, (500 + hash(range) % 900)::BIGINT AS duration_ns,
            65536 AS transfer_bytes FROM range({ROWS // 20})""",
    "Flow": f"""
        SELECT 'Instruction' AS in_table, range * 20 + 4 AS in_id,
            'DmaPacketAggregated' AS out_table, range AS out_id FROM range({ROWS // 20})""",
    "Summary": "SELECT 0.5e0 AS total_time, 'trn2' AS instance_type, 0.4e0 AS dma_active_time, "
    + ", ".join(f"0.2e0 AS {engine}_engine_active_time" for engine in _ENGINES),
}
#: In a process of its own: on Linux a child's peak memory starts from its parent's.
WRITE = f"""
import duckdb
for name, rows in {TABLES!r}.items():
    duckdb.sql(rows).write_parquet(name + ".parquet")
"""
#: Hashing makes DuckDB read every value instead of answering from the files' statistics.
SCAN = """
import duckdb
for table, columns in {
    "Instruction": "id, duration_ns, engine, bir_debug_info_source_location, nki_source_location",
    "DmaPacketAggregated": "*",
    "Flow": "*",
}.items():
    rows = f"SELECT {columns} FROM '{table}.parquet'"
    duckdb.sql(f"SELECT max(hash(COLUMNS(*))) FROM ({rows})").fetchall()
"""
SUMMARISE = """
import atexit, resource, runpy, sys
atexit.register(lambda: print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))
sys.argv[1:] = ["profile", "summary", ".", "--format", "json"]
runpy.run_module("neuron_kit", run_name="__main__")
"""


def measure(bench: Bench) -> Iterator[Figure]:
    pairs, peaks = [], []
    with tempfile.TemporaryDirectory() as folder:
        _run(WRITE, folder)
        for _ in range(min(bench.samples, MOST_SAMPLES)):
            baseline, _ = _run(SCAN, folder)
            seconds, output = _run(SUMMARISE, folder)
            document, _, peak = output.strip().rpartition("\n")
            if len(json.loads(document)["profiles"][0]["hot_lines"]) != 5:
                raise SystemExit(f"the wrong output, so no figure:\n{output}")
            pairs.append((seconds, baseline))
            peaks.append(int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e6)
    ours, scan = map(statistics.median, zip(*pairs, strict=True))
    ratio = statistics.median(mine / base for mine, base in pairs)
    detail = f"{ours:.2f} s against {scan:.2f} s"
    yield Figure("summary of ten million rows, against a DuckDB scan", ratio, "x", 3, detail)
    yield Figure("its peak memory", max(peaks), "MB", 1000)


def _run(program: str, folder: str) -> tuple[float, str]:
    started = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", program], cwd=folder, text=True)
    return time.perf_counter() - started, output
