"""A blocked matmul: each block that is loaded into SBUF serves many tiles of the result."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

# The most that one nc_matmul takes on every chip.
TILE_M, TILE_K, TILE_N = 128, 128, 512
# Larger blocks mean fewer loads of the same data, and take more SBUF.
BLOCK_M, BLOCK_N = 512, 1024


def load_panel(matrix, left, width):
    """Some columns of a [K, ...] matrix, as a list of tiles down K."""
    K = matrix.shape[0]
    tiles = []
    for k in range(0, K, TILE_K):
        depth = min(TILE_K, K - k)
        tile = nl.ndarray((depth, width), dtype=matrix.dtype, buffer=nl.sbuf)
        nisa.dma_copy(dst=tile, src=matrix[k : k + depth, left : left + width])
        tiles.append(tile)
    return tiles


def multiply_panels(out, a_panel, b_panel):
    """Fill `out`, a block of the result in HBM."""
    height, width = out.shape
    for m in range(0, height, TILE_M):
        rows = min(TILE_M, height - m)
        result = nl.ndarray((rows, width), dtype=out.dtype, buffer=nl.sbuf)
        for n in range(0, width, TILE_N):
            columns = min(TILE_N, width - n)
            # The sum over K stays in PSUM, in float32. The first matmul overwrites what was there.
            total = nl.ndarray((rows, columns), dtype=nl.float32, buffer=nl.psum)
            for i in range(len(a_panel)):
                nisa.nc_matmul(
                    dst=total,
                    stationary=a_panel[i][:, m : m + rows],
                    moving=b_panel[i][:, n : n + columns],
                    accumulate=(i > 0),
                )
            # DMA cannot read PSUM, so the result leaves through SBUF.
            nisa.tensor_copy(dst=result[:, n : n + columns], src=total)
        nisa.dma_copy(dst=out[m : m + rows, :], src=result)


# inputs: a_t=bfloat16[512,1024], b=bfloat16[512,2048]
# inputs: a_t=float32[300,530], b=float32[300,1100]
@nki.jit
def matmul(a_t, b):
    """a_t.T @ b. The engine sums over the partitions, so K comes first in both operands."""
    K, M = a_t.shape
    N = b.shape[1]
    assert b.shape[0] == K, "the inner sizes must agree"
    out = nl.ndarray((M, N), dtype=b.dtype, buffer=nl.shared_hbm)

    for n in range(0, N, BLOCK_N):
        width = min(BLOCK_N, N - n)
        b_panel = load_panel(b, n, width)
        for m in range(0, M, BLOCK_M):
            height = min(BLOCK_M, M - m)
            a_panel = load_panel(a_t, m, height)
            multiply_panels(out[m : m + height, n : n + width], a_panel, b_panel)
    return out


def matmul_reference(a_t, b):
    return a_t.astype(np.float32).T @ b.astype(np.float32)
