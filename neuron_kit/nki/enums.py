"""NKI's enumerations."""

from __future__ import annotations

from enum import Enum


class Choice(Enum):
    # Members are part of every cache key, and `Enum.__hash__` is Python code.
    __hash__ = object.__hash__


class MemoryRegion(Choice):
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
    unknown = 0
    tensor = 1
    scalar = 2
    gpsimd = 3
    dma = 4
    vector = 5
    sync = 6


class ReduceCmd(Choice):
    idle = 0
    reset = 1
    reduce = 2
    reset_reduce = 3
    load_reduce = 4


class DgeMode(Choice):
    unknown = 0
    swdge = 1
    hwdge = 2
    none = 3


class OobMode(Choice):
    error = 0
    skip = 1


class MatmulPerfMode(Choice):
    none = "none"
    double_row = "double_row"


class DmaEngine(Choice):
    dma = 1
    gpsimd_dma = 2


class NcVersion(int, Enum):
    """Kernels compare these with `>=`."""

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
