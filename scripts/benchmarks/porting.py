"""A tiny `port verify`, against importing torch and transformers' model code."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import Bench, Figure

IMPORT = "import torch, transformers.models.llama.modeling_llama"
KIT = ("-m", "neuron_kit", "port")
MOST_SAMPLES = 5


def measure(bench: Bench) -> Iterator[Figure]:
    nxdi, nxd = (os.environ.get(f"NEURON_KIT_TEST_{name}") for name in ("NXDI", "NXD"))
    if not (nxdi and nxd):
        print("porting: skipped without NEURON_KIT_TEST_NXDI and _NXD", file=sys.stderr)
        return
    with tempfile.TemporaryDirectory() as folder:
        model, port = Path(folder, "model"), Path(folder, "port")
        model.mkdir()
        (model / "config.json").write_text('{"model_type": "llama", "num_key_value_heads": 8}')
        _seconds(*KIT, "generate", str(model), "--out", str(port))
        verify = (*KIT, "verify", str(port), "--nxdi", nxdi, "--nxd", nxd)
        _seconds(*verify)
        samples = range(min(bench.samples, MOST_SAMPLES))
        pairs = [(_seconds(*verify), _seconds("-c", IMPORT)) for _ in samples]
    ours, imports = (statistics.median(times) for times in zip(*pairs, strict=True))
    ratio = statistics.median(mine / base for mine, base in pairs)
    detail = f"{ours:.1f} s against {imports:.1f} s"
    yield Figure("tiny port verify, against importing the model code", ratio, "x", 3, detail)


def _seconds(*arguments: str) -> float:
    started = time.perf_counter()
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(f"{arguments} failed, so no figure:\n{result.stdout}{result.stderr}")
    return time.perf_counter() - started
