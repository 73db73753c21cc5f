"""NKI's enumerations."""

from __future__ import annotations

from enum import Enum


class Choice(Enum):
    # Members are part of every cache key, and `Enum.__hash__` is Python code.
    __hash__ = object.__hash__


class MemoryRegion(Choice):
    """The memories that a tensor can be in, which are also `nl.sbuf` and so on."""

    sbuf = "sbuf"
    psum = "psum"
    private_hbm = "private_hbm"
    shared_hbm = "shared_hbm"

    @property
    def label(self) -> str:
        return "HBM" if self.value.endswith("hbm") else str(self.value).upper()


SBUF, PSUM = MemoryRegion.sbuf, MemoryRegion.psum
PRIVATE_HBM, SHARED_HBM = MemoryRegion.private_hbm, MemoryRegion.shared_hbm


class Engine(Choice):
    """The engines, for `engine=`. With `unknown`, the compiler chooses.

    Tensor multiplies matrices. Vector reduces and combines tiles. Scalar applies activation
    functions. GpSimd gathers, makes indices and works across partitions, and cannot reach PSUM.
    They run in parallel with each other and with DMA.

    Example:
        # In SBUF: x=float32[128,512]
        y = nl.ndarray(x.shape, x.dtype, nl.sbuf)
        nisa.tensor_copy(dst=y, src=x, engine=nisa.engine.vector)
    """

    unknown = 0
    tensor = 1
    scalar = 2
    gpsimd = 3
    dma = 4
    vector = 5
    sync = 6


class ReduceCmd(Choice):
    """What an instruction does with its engine's accumulator of row results.

    `idle` leaves it alone, `reset` clears it, `reduce` adds this result to it, `reset_reduce`
    starts afresh with this result, and `load_reduce` starts from a given value.

    Example:
        # In SBUF: x=float32[128,512]
        y, total = nl.ndarray(x.shape, x.dtype), nl.ndarray((128, 1), nl.float32)
        afresh = nisa.reduce_cmd.reset_reduce
        nisa.activation(y, nl.exp, x, reduce_op=nl.add, reduce_res=total, reduce_cmd=afresh)
        # total equals np.exp(x).sum(axis=1, keepdims=True)
    """

    idle = 0
    reset = 1
    reduce = 2
    reset_reduce = 3
    load_reduce = 4


class DgeMode(Choice):
    """Who generates a DMA's descriptors.

    `swdge` is GpSimd, `hwdge` is dedicated hardware (from trn2 on), `none` prepares them before the
    kernel runs, and `unknown` lets the compiler choose.

    Example:
        # In HBM: x=float32[128,512]
        y = nl.ndarray(x.shape, x.dtype, nl.sbuf)
        nisa.dma_copy(dst=y, src=x, dge_mode=nisa.dge_mode.none)
    """

    unknown = 0
    swdge = 1
    hwdge = 2
    none = 3


class OobMode(Choice):
    """What an indirect DMA does with an index that is out of bounds: fail, or skip that row.

    Example:
        # In HBM: table=float32[4,64]
        # In SBUF: ids=int32[128,1]
        y = nl.zeros((128, 64), table.dtype)
        nisa.dma_copy(dst=y, src=table.vector_select(0, ids), oob_mode=nisa.oob_mode.skip)
        # y equals np.where(ids < 4, table[ids[:, 0] % 4], 0)
    """

    error = 0
    skip = 1


class MatmulPerfMode(Choice):
    """`double_row` doubles the rate of an FP8 matmul, with two rows of K in each partition.

    Example:
        # From trn2 on
        # In SBUF: a=float8_e5m2[128,2,64], b=float8_e5m2[128,2,512]
        y = nl.ndarray((64, 512), nl.float32, nl.psum)
        nisa.nc_matmul(y, a, b, perf_mode=nisa.matmul_perf_mode.double_row)
        # y equals a.reshape(256, 64).T @ b.reshape(256, 512)
    """

    none = "none"
    double_row = "double_row"


class DmaEngine(Choice):
    """What carries a `nisa.sendrecv`: the DMA engines, or GpSimd's own for a small tile."""

    dma = 1
    gpsimd_dma = 2


class NcVersion(int, Enum):
    """The NeuronCore versions: gen2 is trn1 and inf2, gen3 is trn2, and gen4 is trn3.

    Kernels compare these with `>=`.
    """

    gen2 = 2
    gen3 = 3
    gen4 = 4


#: By their names in `nki.isa`.
ISA_ENUMS: dict[str, type[Enum]] = {
    "engine": Engine,
    "reduce_cmd": ReduceCmd,
    "dge_mode": DgeMode,
    "oob_mode": OobMode,
    "matmul_perf_mode": MatmulPerfMode,
    "dma_engine": DmaEngine,
    "nc_version": NcVersion,
}
