"""`port analyze` on a 70-billion-parameter configuration, against the imports that it needs."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import Bench, Figure
from neuron_kit.extras import has_extra

LLAMA_70B = {
    "model_type": "llama",
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
}


def measure(bench: Bench) -> Iterator[Figure]:
    if not has_extra("port"):
        print("traits: skipped without the port extra", file=sys.stderr)
        return
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(LLAMA_70B))
        pairs = [
            (
                _seconds("Every trait is supported", "-m", "neuron_kit", "port", "analyze", folder),
                _seconds("", "-c", "import transformers.models.llama.modeling_llama"),
            )
            for _ in range(min(bench.samples, 3))
        ]
    ours, imports = map(statistics.median, zip(*pairs, strict=True))
    ratio = statistics.median(first / second for first, second in pairs)
    detail = f"{ours:.1f} s against {imports:.1f} s for the imports"
    yield Figure("port analyze, Llama 70B", ratio, "x", 3, detail)


def _seconds(expected: str, *arguments: str) -> float:
    started = time.perf_counter()
    # In a fresh home, no earlier analysis is found.
    with tempfile.TemporaryDirectory() as home:
        env = os.environ | {"NEURON_KIT_HOME": home}
        command = [sys.executable, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, env=env)
    if result.returncode or expected not in result.stdout:
        raise SystemExit(f"the wrong output, so no figure:\n{result.stdout}{result.stderr}")
    return time.perf_counter() - started
