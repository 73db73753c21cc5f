"""An MXFP8 matmul for trn3: FP8 values, with one power-of-two scale for every 32 along K."""

import ml_dtypes
import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

PACKED = 4  # Each element of an x4 dtype holds four neighbours along K.
GROUP = 32  # Eight partitions of four values share a scale.
TILE_M, TILE_K, TILE_N = 128, 128 * PACKED, 512


def quantize(matrix):
    """A [K, columns] matrix in HBM, as a list of (values, scales) tiles down K."""
    K, columns = matrix.shape
    by_fours = matrix.reshape((K // PACKED, PACKED, columns))
    tiles = []
    for k in range(0, K, TILE_K):
        first = k // PACKED
        partitions = min(TILE_K, K - k) // PACKED
        rows = nl.ndarray((partitions, PACKED, columns), dtype=matrix.dtype, buffer=nl.sbuf)
        nisa.dma_copy(dst=rows, src=by_fours[first : first + partitions, :, :])

        # quantize_mx packs adjacent elements. An engine interleaves them far faster than DMA.
        woven = nl.ndarray((partitions, columns, PACKED), dtype=matrix.dtype, buffer=nl.sbuf)
        pattern = [[PACKED * columns, partitions], [1, columns], [columns, PACKED]]
        nisa.tensor_copy(dst=woven, src=rows.ap(pattern=pattern))

        # The scales fill only the first 4 of every 32 partitions, but their tile spans them all.
        values = nl.ndarray((partitions, columns), dtype=nl.float8_e4m3fn_x4, buffer=nl.sbuf)
        scales = nl.ndarray((partitions, columns), dtype=nl.uint8, buffer=nl.sbuf)
        flat = woven.reshape((partitions, columns * PACKED))
        nisa.quantize_mx(dst=values, src=flat, dst_scale=scales)
        tiles.append((values, scales))
    return tiles


# inputs: a_t=bfloat16[1024,256], b=bfloat16[1024,1024]
# inputs: a_t=bfloat16[640,130], b=bfloat16[640,600]
@nki.jit
def matmul_mxfp8(a_t, b):
    """a_t.T @ b, for operands that fit in SBUF once they are quantized."""
    K, M = a_t.shape
    N = b.shape[1]
    assert b.shape[0] == K, "the inner sizes must agree"
    assert K % 128 == 0, "MX instructions take partitions in groups of 32, with 4 values in each"
    assert M % 2 == 0, "the stationary operand needs an even number of columns"
    out = nl.ndarray((M, N), dtype=b.dtype, buffer=nl.shared_hbm)
    a_tiles = quantize(a_t)
    b_tiles = quantize(b)

    for m in range(0, M, TILE_M):
        rows = min(TILE_M, M - m)
        for n in range(0, N, TILE_N):
            columns = min(TILE_N, N - n)
            total = nl.ndarray((rows, columns), dtype=nl.float32, buffer=nl.psum)
            for i in range(len(a_tiles)):
                a_values, a_scales = a_tiles[i]
                b_values, b_scales = b_tiles[i]
                nisa.nc_matmul_mx(
                    dst=total,
                    stationary=a_values[:, m : m + rows],
                    moving=b_values[:, n : n + columns],
                    stationary_scale=a_scales[:, m : m + rows],
                    moving_scale=b_scales[:, n : n + columns],
                    accumulate=(i > 0),
                )
            result = nl.ndarray((rows, columns), dtype=b.dtype, buffer=nl.sbuf)
            nisa.tensor_copy(dst=result, src=total)
            nisa.dma_copy(dst=out[m : m + rows, n : n + columns], src=result)
    return out


def rounded_to_mxfp8(matrix):
    groups = matrix.astype(np.float32).reshape(-1, GROUP, matrix.shape[1])
    # The scale brings each group's largest magnitude into [128, 256).
    _, exponent = np.frexp(np.abs(groups).max(axis=1, keepdims=True))
    values = np.ldexp(groups, 8 - exponent).astype(ml_dtypes.float8_e4m3fn)
    return np.ldexp(values.astype(np.float32), exponent - 8).reshape(matrix.shape)


def matmul_mxfp8_reference(a_t, b):
    """It quantizes too: a tolerance wide enough for FP8's rounding could hide a bug."""
    return rounded_to_mxfp8(a_t).T @ rounded_to_mxfp8(b)
