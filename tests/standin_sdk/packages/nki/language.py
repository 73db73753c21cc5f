"""Tensors are NumPy views of a single zero. Any other name is an operation that does nothing."""

from types import SimpleNamespace

import numpy as np

sbuf, psum, hbm, shared_hbm, private_hbm = "sbuf", "psum", "hbm", "shared_hbm", "private_hbm"
float32, float16, int32 = np.float32, np.float16, np.int32
add, multiply = np.add, np.multiply
affine_range = sequential_range = static_range = range
tile_size = SimpleNamespace(pmax=128, gemm_stationary_fmax=128, gemm_moving_fmax=512)
strict = True
#: While a kernel runs, tensors hold data.
live = False


class NKIObject:
    pass


def ndarray(shape, dtype, buffer=sbuf, name=""):
    if strict and buffer in (sbuf, psum):
        assert shape[0] <= 128, f"partition dimension {shape[0]} exceeds maximum 128"
    return np.zeros(shape, dtype) if live else np.broadcast_to(np.zeros((), dtype), shape)


def __getattr__(name):
    if name.startswith("_"):
        raise AttributeError(name)
    if name == "bfloat16":
        # This import takes several times as long as all the rest of a probe or a compile.
        import ml_dtypes

        return ml_dtypes.bfloat16
    return lambda *args, **kwargs: args[0] if args else 0
