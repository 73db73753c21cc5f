import json
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "scripts" / "conformance"
STUBS = {
    "": "def simulate(kernel): ...",
    "language": "def load(src, dtype=None): ...\ndef store(dst, tile): ...\nfloat128 = ...",
    "isa": "class engine:\n    vector = 1\n    optical = 2",
    "collectives": "def rank_id(name='rank'): ...",
}


def test_each_name_parameter_and_default_that_differs_from_a_stub_is_a_miss(tmp_path):
    for module, text in STUBS.items():
        folder = tmp_path / "nki" / "api" / "nki" / module
        folder.mkdir(parents=True)
        (folder / "__init__.py").write_text(text)
    command = [sys.executable, SCRIPT, "api", tmp_path, "--format", "json"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 1, run.stderr
    assert [miss.split()[0] for miss in json.loads(run.stdout)["misses"]] == [
        "nki.language.store",
        "nki.language.float128",
        "nki.isa.engine.optical",
        "nki.collectives.rank_id",
    ]
