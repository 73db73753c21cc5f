"""An indirect DMA: which rows are read is known only on the device."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

TILE_ROWS = 128


# inputs: table=bfloat16[1000,512], ids=int32[256]
# inputs: table=float32[50,96], ids=int32[200]
@nki.jit
def gather_rows(table, ids):
    """table[ids], as in an embedding look-up."""
    width = table.shape[1]
    count = ids.shape[0]
    out = nl.ndarray((count, width), dtype=table.dtype, buffer=nl.shared_hbm)
    id_column = ids.reshape((count, 1))

    for top in range(0, count, TILE_ROWS):
        rows = min(TILE_ROWS, count - top)
        # The DMA takes its indices from SBUF, one in each partition.
        index = nl.ndarray((rows, 1), dtype=ids.dtype, buffer=nl.sbuf)
        nisa.dma_copy(dst=index, src=id_column[top : top + rows, :])

        # The pattern is [stride, count] for each axis. Partition p starts at row index[p].
        # An index outside the table is a run-time error, unless `oob_mode` says to skip it.
        chosen = table.ap(pattern=[[width, rows], [1, width]], vector_offset=index, indirect_dim=0)
        tile = nl.ndarray((rows, width), dtype=table.dtype, buffer=nl.sbuf)
        nisa.dma_copy(dst=tile, src=chosen)
        nisa.dma_copy(dst=out[top : top + rows, :], src=tile)
    return out


def gather_rows_reference(table, ids):
    return np.take(table, ids, axis=0)
