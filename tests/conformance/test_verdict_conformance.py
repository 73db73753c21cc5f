"""The `tilebench` and `mutations` subjects, on kernels written here: these test the judging."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "conformance"
IMPORTS = "import nki\nimport nki.isa as nisa\nimport nki.language as nl\n"
KERNEL = """
# inputs: x=float32[128,64]
@nki.jit
def double(x):
    out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    tile = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.sbuf)
    nisa.dma_copy(
        dst=tile, src=x[:, 0:64]
    )
    nisa.tensor_scalar(dst=tile, data=tile, op0=nl.multiply, operand0=2.0)
    nisa.dma_copy(dst=out, src=tile)
    return out
"""
CASES = """
def launch(rows):
    return lambda: double[1](C.to_dev(torch.zeros(rows, 64))).cpu() > 0

C.run_case("fits", "", "", launch(128))
C.run_case("tall", "", "", launch(129), expect_error=True)
C.run_case("false_error", "", "", launch(129))
C.run_case("missed", "", "", launch(64), expect_error=True)
"""


def conformance(*args):
    command = [sys.executable, SCRIPT, *args, "--format", "json"]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_each_recorded_verdict_is_compared_with_the_kits(tmp_path):
    pytest.importorskip("torch")
    folder = tmp_path / "skills/reference/nki/0.7.0b1/evidence/smoke_tests"
    folder.mkdir(parents=True)
    imports = "import _common as C\nfrom _common import nki, nl, nisa, torch\n"
    (folder / "a_rows.py").write_text(imports + KERNEL + CASES)
    result = conformance("tilebench", tmp_path)
    figures = json.loads(result.stdout)
    assert list(figures["cases"].values()) == ["passed", "failed", "failed", "passed"]
    assert result.returncode == 1
    assert "a_rows::false_error was accepted" in figures["misses"][0]
    assert "4 of the 160" in figures["misses"][-1]


def test_each_kind_of_break_is_made_and_caught(tmp_path):
    (tmp_path / "k.py").write_text(IMPORTS + KERNEL)
    figures = json.loads(conformance("mutations", tmp_path / "k.py").stdout)
    assert figures["edits"] == {
        "slice past the end": {"caught": 1},
        "wrong buffer": {"caught": 3},
        "dropped load": {"caught": 1},
        "dropped store": {"caught": 1},
    }


def test_a_break_that_goes_unreported_is_a_miss(tmp_path):
    silenced = KERNEL.replace("0:64]", "0:64]  # neuron-kit: ignore[NKI203]")
    (tmp_path / "k.py").write_text(IMPORTS + silenced)
    result = conformance("mutations", tmp_path / "k.py")
    assert json.loads(result.stdout)["edits"]["slice past the end"] == {"missed": 1}
    assert result.returncode == 1


@pytest.mark.parametrize("subject", ["tilebench", "mutations"])
def test_a_wrong_path_is_named(tmp_path, subject):
    result = conformance(subject, tmp_path / "absent")
    assert (result.returncode, "absent" in result.stderr) == (2, True)
