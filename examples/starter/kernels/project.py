"""Apply one small weight matrix to many vectors on the Tensor Engine."""

import nki
import nki.isa as nisa
import nki.language as nl

# One PSUM bank holds 512 float32 results in each partition.
TILE_VECTORS = 512


# inputs: weights=bfloat16[128,64], vectors=bfloat16[128,1200]
@nki.jit
def project(weights, vectors):
    """weights.T @ vectors. The engine sums over the partition axis, which comes first in both."""
    features, outputs = weights.shape
    count = vectors.shape[1]
    out = nl.ndarray((outputs, count), dtype=vectors.dtype, buffer=nl.shared_hbm)

    stationary = nl.ndarray(weights.shape, dtype=weights.dtype, buffer=nl.sbuf)
    nisa.dma_copy(dst=stationary, src=weights)

    for start in range(0, count, TILE_VECTORS):
        width = min(TILE_VECTORS, count - start)
        moving = nl.ndarray((features, width), dtype=vectors.dtype, buffer=nl.sbuf)
        nisa.dma_copy(dst=moving, src=vectors[:, start : start + width])

        product = nl.ndarray((outputs, width), dtype=nl.float32, buffer=nl.psum)
        nisa.nc_matmul(dst=product, stationary=stationary, moving=moving)

        # DMA cannot read PSUM, so the result leaves through SBUF.
        result = nl.ndarray((outputs, width), dtype=vectors.dtype, buffer=nl.sbuf)
        nisa.tensor_copy(dst=result, src=product)
        nisa.dma_copy(dst=out[:, start : start + width], src=result)
    return out


def project_reference(weights, vectors):
    return weights.T @ vectors
