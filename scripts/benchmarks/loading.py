"""A cold check of a kernel that takes one helper from a large library which imports torch."""

from collections.abc import Iterator

from benchmarks import LAUNCHER, Bench, Figure, matmul

MODULES = 200
FUNCTIONS = 100


def measure(bench: Bench) -> Iterator[Figure]:
    workspace = bench.workspace()
    library = workspace / "library"
    library.mkdir()
    exports = "".join(f"from .part{m} import tile_{m}_0\n" for m in range(MODULES))
    (library / "__init__.py").write_text(f"import torch\n{exports}")
    for m in range(MODULES):
        functions = "".join(f"def tile_{m}_{f}():\n    return 128\n" for f in range(FUNCTIONS))
        (library / f"part{m}.py").write_text(f"import torch\n{functions}")

    def save() -> None:
        kernel = matmul().replace("range(0, rows, 128)", "range(0, rows, tile_7_0())")
        (workspace / "matmul.py").write_text(f"from library import tile_7_0\n{kernel}")

    yield bench.ratio(
        f"cold check, importing from a {MODULES}-module library",
        lambda: bench.run(f"{LAUNCHER} check matmul.py", workspace),
        expect=lambda output: output.startswith("passed"),
        limit=15,
        prepare=save,
    )
