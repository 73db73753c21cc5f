"""What the kit adds to a compile. The tests' stand-in SDK does almost no work of its own."""

import sys
from collections.abc import Iterator

from benchmarks import CHECKOUT, LAUNCHER, Bench, Figure, matmul


def measure(bench: Bench) -> Iterator[Figure]:
    sys.path.append(str(CHECKOUT / "tests"))
    from standin_sdk import build_sdk

    workspace = bench.workspace()
    sdk = build_sdk(workspace.with_name("standin-sdk"))

    def compile_matmul() -> str:
        return bench.run(f"{LAUNCHER} compile matmul.py --sdk {sdk.root}", workspace)

    def has_neff(output: str) -> bool:
        return "NEFF" in output

    yield bench.ratio(
        "compile with a stand-in SDK",
        compile_matmul,
        expect=has_neff,
        prepare=lambda: (workspace / "matmul.py").write_text(matmul()),
    )
    yield bench.ratio("compile, result cached", compile_matmul, expect=has_neff)
