"""Add two matrices of any size, a tile at a time."""

import nki
import nki.isa as nisa
import nki.language as nl

# SBUF has 128 partitions, and each holds one row of a tile. Try 256, and save.
TILE_ROWS = 128
TILE_COLUMNS = 2048


# inputs: a=float32[512,4096], b=float32[512,4096]
# inputs: a=bfloat16[300,1000], b=bfloat16[300,1000]
@nki.jit
def add(a, b):
    assert a.shape == b.shape, "a and b must have the same shape"
    rows, columns = a.shape
    out = nl.ndarray(a.shape, dtype=a.dtype, buffer=nl.shared_hbm)

    for top in range(0, rows, TILE_ROWS):
        for left in range(0, columns, TILE_COLUMNS):
            # The last tile in each direction may be smaller than the others.
            bottom = min(top + TILE_ROWS, rows)
            right = min(left + TILE_COLUMNS, columns)
            shape = (bottom - top, right - left)

            a_tile = nl.ndarray(shape, dtype=a.dtype, buffer=nl.sbuf)
            b_tile = nl.ndarray(shape, dtype=b.dtype, buffer=nl.sbuf)
            nisa.dma_copy(dst=a_tile, src=a[top:bottom, left:right])
            nisa.dma_copy(dst=b_tile, src=b[top:bottom, left:right])

            total = nl.ndarray(shape, dtype=a.dtype, buffer=nl.sbuf)
            nisa.tensor_tensor(dst=total, data1=a_tile, data2=b_tile, op=nl.add)
            nisa.dma_copy(dst=out[top:bottom, left:right], src=total)
    return out


def add_reference(a, b):
    """What `neuron-kit verify` compares the kernel with. It gets NumPy arrays."""
    return a + b
