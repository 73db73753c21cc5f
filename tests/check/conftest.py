import json
import textwrap

import pytest

HEADER = "import nki\nimport nki.isa as nisa\nimport nki.language as nl\n"


@pytest.fixture
def write_kernel(tmp_path):
    """Write a kernel that copies `x` to `out`, with `body` before the copy."""

    def write(body="", inputs="x=float32[128,512]", top="", bottom="", name="k.py", signature="x"):
        lines = [
            HEADER + textwrap.dedent(top),
            *([f"# inputs: {inputs}"] if inputs else []),
            "@nki.jit",
            f"def copy({signature}):",
            "    out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)",
            textwrap.indent(textwrap.dedent(body).strip("\n"), "    "),
            "    nisa.dma_copy(dst=out, src=x)",
            "    return out",
            textwrap.dedent(bottom),
        ]
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(lines), encoding="utf-8")
        return path

    return write


class Outcome:
    def __init__(self, document):
        self.kernels = document["kernels"]
        self.diagnostics = document["diagnostics"]
        self.statuses = [kernel["status"] for kernel in self.kernels]
        self.codes = [found["code"] for found in self.diagnostics]
        self.severities = [found["severity"] for found in self.diagnostics]
        self.lines = [(found["source_line"] or "").strip() for found in self.diagnostics]


@pytest.fixture
def check(kit):
    """`neuron-kit check --format json`, whose exit status must agree with its verdicts."""

    def run(*args, **options):
        result = kit("check", *args, "--format", "json", **options)
        assert result.stderr == ""
        outcome = Outcome(json.loads(result.stdout))
        assert result.returncode == int("failed" in outcome.statuses)
        return outcome

    return run
