"""The stand-in's profiler: the documented options and file names, with synthetic tables.

The setting `explorer` makes it fail: `busy`, `out-of-bounds`, `no-trace`, `hang` or `bad-view`.
"""

import argparse
import json
import os
import sys
import time
from pathlib import Path

from standin import SETTINGS, record

parser = argparse.ArgumentParser()
parser.add_argument("--version", action="version", version="neuron-explorer stand-in")
commands = parser.add_subparsers(dest="command", required=True)
capture, view = commands.add_parser("capture"), commands.add_parser("view")
for each in (capture, view):
    each.add_argument("-n", type=Path)
    each.add_argument("-s", type=Path)
capture.add_argument("--num-exec", type=int, default=1)
capture.add_argument("--profile-nth-exec", type=int, default=1)
capture.add_argument("--enable-dge-notifs", action="store_true")
capture.add_argument("inputs", nargs="*")
view.add_argument("-d", type=Path)
view.add_argument("--output-format", choices=["parquet"])
view.add_argument("--output-file", type=Path)
view.add_argument("--ingest-only", action="store_true")
options = parser.parse_args()
mode = SETTINGS.get("explorer")


def write_tables(neff, folder):
    sys.path.append(SETTINGS["duckdb"])
    import duckdb

    kernel = json.loads(neff.read_text().removeprefix("NEFF "))
    place = f"{kernel['file']}:{kernel['line']}" if kernel.get("debug") else None
    idle = (f"0e0 AS {e}_engine_active_time" for e in ("tensor", "vector", "scalar", "gpsimd"))
    tables = {
        "Summary": f"25e-6 AS total_time, 1e-5 AS dma_active_time, {', '.join(idle)}",
        "Instruction": "1 AS id, 'Sync' AS engine, 'DMA_DIRECT2D' AS opcode, 0 AS start_ts, "
        "900 AS end_ts, 900 AS duration_ns, $place::VARCHAR AS bir_debug_info_source_location",
    }
    folder.mkdir(parents=True)
    for name, columns in tables.items():
        values = {"place": place} if "$place" in columns else None
        duckdb.sql(f"SELECT {columns}", params=values).write_parquet(f"{folder}/{name}.parquet")


if options.command == "capture":
    names, files = options.inputs[::2], options.inputs[1::2]
    inputs = {name: Path(file).read_text() for name, file in zip(names, files, strict=True)}
    lnc = os.environ.get("NEURON_LOGICAL_NC_CONFIG")
    record("capture", inputs=inputs, dge=options.enable_dge_notifs, lnc=lnc)
    if mode == "busy":
        sys.exit("ERROR NRT:nrt_allocate_neuron_cores NeuronCore(s) not available - cores busy")
    if mode == "out-of-bounds":
        sys.exit("ERROR NRT:nrt_execute failed with status NRT_EXEC_OOB")
    if mode == "hang":
        time.sleep(600)
    nth = options.profile_nth_exec
    if mode != "no-trace" and nth <= options.num_exec:
        stem = options.s.stem + (f"_exec_{nth}" if nth > 1 else "")
        options.s.with_stem(stem).write_text(f"NTFF {options.n.read_text()}")
else:
    record("view")
    if mode == "bad-view":
        sys.exit('level=fatal msg="unable to process the session"')
    if options.d:
        write_tables(next(options.d.glob("*.neff")), options.output_file / "session")
    elif options.s.read_text() != f"NTFF {options.n.read_text()}":
        sys.exit('level=fatal msg="the NEFF does not match the trace"')
    else:
        write_tables(options.n, options.output_file)
    if not options.ingest_only:
        time.sleep(600)
