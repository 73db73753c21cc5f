"""The kernels that commands are timed on: the project's own, and AWS's tutorials."""

from dataclasses import dataclass

from benchmarks import MATMUL

ADD = """\
import nki
import nki.isa as nisa
import nki.language as nl


@nki.jit
def add(left, right):
    result = nl.ndarray(left.shape, left.dtype, nl.shared_hbm)
    for row in range(0, left.shape[0], 128):
        a, b = (nl.ndarray((128, left.shape[1]), left.dtype, nl.sbuf) for _ in range(2))
        nisa.dma_copy(dst=a, src=left[row : row + 128, :])
        nisa.dma_copy(dst=b, src=right[row : row + 128, :])
        nisa.tensor_tensor(a, a, b, nl.add)
        nisa.dma_copy(dst=result[row : row + 128, :], src=a)
    return result
"""
SCAN = """\
state, result = 0, np.empty_like(u)
    for t in range(u.shape[2]):
        step = delta[:, :, t, None]
        state = np.exp(step * A) * state + step * u[:, :, t, None] * B[:, None, :, t]
        result[:, :, t] = (state * C[:, None, :, t]).sum(-1)
    return result"""


@dataclass(frozen=True)
class Subject:
    name: str
    kernel: str
    #: The text, or a file under the checkout's nki/examples.
    source: str
    dtype: str
    #: By parameter. The axes given as None are the ones that grow.
    shapes: dict[str, tuple[int | None, ...]]
    size: int
    #: The body of a NumPy function that does the same.
    reference: str
    #: What `tune` sweeps.
    over: str = ""

    def sized(self, scale: int) -> dict[str, list[int]]:
        size = self.size * scale
        return {name: [axis or size for axis in shape] for name, shape in self.shapes.items()}


OWN = Subject(
    "matmul",
    "matmul",
    "STEP = 512\n"
    + MATMUL.replace("# inputs:", "#")
    .format(m="", k="", n="", partitions=128)
    .replace("512", "STEP"),
    "bfloat16",
    {"left": (512, None), "right": (512, 1024)},
    512,
    "return left.T @ right",
    "STEP=64,128,256,512",
)
#: The stand-in for a device can run little else.
ON_DEVICE = Subject(
    "add",
    "add",
    ADD,
    "float32",
    {"left": (None, 1024), "right": (None, 1024)},
    1024,
    "return left + right",
)
OUTSIDE = (
    Subject(
        "AWS's matmul",
        "nki_matmul_fully_optimized_",
        "matrix_multiplication/matrix_multiplication_nki_kernels.py",
        "bfloat16",
        {"lhsT": (1024, None), "rhs": (1024, 1024)},
        2048,
        "return lhsT.T @ rhs",
        "TILES_IN_BLOCK_M=2,4,8,16",
    ),
    Subject(
        "AWS's Mamba",
        "mamba_v3",
        "fused_mamba/mamba_nki_kernels.py",
        "float32",
        {
            "delta": (1, None, 512),
            "u": (1, None, 512),
            "A": (None, 16),
            "B": (1, 16, 512),
            "C": (1, 16, 512),
        },
        256,
        SCAN,
    ),
)
