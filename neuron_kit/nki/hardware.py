"""The figures of one NeuronCore, per generation, from AWS's architecture guides."""

from __future__ import annotations

from typing import NamedTuple

PARTITIONS = 128
#: Compute engines address partitions in groups of this many.
QUADRANT = 32
PSUM_BANKS = 8
PSUM_BANK_BYTES = 2048
PSUM_BYTES = PSUM_BANKS * PSUM_BANK_BYTES
STATIONARY_COLUMNS = 128
MOVING_COLUMNS = 512


class Core(NamedTuple):
    chips: str
    #: Physical bytes in each SBUF partition.
    sbuf_bytes: int
    #: What the compiler leaves of them to kernels.
    sbuf_usable_bytes: int


CORES = {
    2: Core("trn1 and inf2", 192 << 10, 180_224),
    3: Core("trn2", 224 << 10, 212_984),
    4: Core("trn3", 256 << 10, 245_752),
}
