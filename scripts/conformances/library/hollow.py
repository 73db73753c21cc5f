"""Large test inputs without their data: generating it would take hours, and only shapes matter."""

import math

import numpy as np
import torch

from conformances.library import neuron_dtypes
from conformances.library.neuron_dtypes import numpy_dtype

#: Smaller arrays stay real, since tests derive indices and sizes from them.
LEAST_SIZE = 4096
#: Each sampler, and the position of its `size` argument.
SAMPLERS = {"normal": 2, "uniform": 2, "random": 0, "random_sample": 0, "standard_normal": 0}


class Hollow(np.ndarray):
    """One element, repeated to any shape."""

    def __array_ufunc__(self, ufunc, method, *inputs, out=None, **kwargs):
        plain = [np.asarray(each) if isinstance(each, Hollow) else each for each in inputs]
        if out:
            return out[0]
        if ufunc is np.matmul and min(map(np.ndim, plain)) > 1:
            left, right = map(np.shape, plain)
            batch = np.broadcast_shapes(left[:-2], right[:-2])
            return hollow((*batch, left[-2], right[-1]), np.asarray(self).flat[:1])
        if method != "__call__" or ufunc.signature or ufunc.nout > 1:
            return getattr(ufunc, method)(*plain, **kwargs)
        firsts = [np.asarray(each).flat[:1] if np.ndim(each) else each for each in plain]
        return hollow(np.broadcast_shapes(*map(np.shape, plain)), ufunc(*firsts, **kwargs))

    def astype(self, dtype, *_, **__):
        return hollow(self.shape, np.asarray(self).flat[:1].astype(numpy_dtype(dtype)))

    def copy(self, *_, **__):
        return self

    def __getitem__(self, index):
        if isinstance(index, np.ndarray) and index.dtype.kind in "iu":
            return hollow((*index.shape, *self.shape[1:]), np.asarray(self).flat[:1])
        return super().__getitem__(index)

    def __setitem__(self, index, value):
        pass


def hollow(shape, element) -> Hollow:
    cell = np.resize(element, 1)
    return Hollow(shape, cell.dtype, cell, strides=(0,) * len(shape))


def _sampler(real, position):
    def sample(*args, **kwargs):
        if position is None:
            size = args
        else:
            size = kwargs.get("size", args[position] if len(args) > position else None)
        shape = () if size is None else tuple(map(int, np.atleast_1d(size)))
        if math.prod(shape) < LEAST_SIZE:
            return real(*args, **kwargs)
        return hollow(shape, np.array(0.5, kwargs.get("dtype", float)))

    return sample


def _integers(real):
    def sample(low, high=None, size=None, dtype=int):
        if size is None or np.prod(size) < LEAST_SIZE**2 // 16:
            return real(low, high, size, dtype)
        return hollow(tuple(np.atleast_1d(size)), real(low, high, 1, dtype))

    return sample


class _Generator:
    def __init__(self, seed=None):
        self._real = np.random.Generator(np.random.PCG64(seed))

    def __getattr__(self, name):
        real = getattr(self._real, name)
        return _sampler(real, SAMPLERS[name]) if name in SAMPLERS else real


def _mx_data(mx_dtype, shape, val_range=1.0):
    *outer, rows, columns = shape
    return (
        hollow(shape, np.float32(0.5)),
        hollow((*outer, rows, columns // 4), np.zeros(1, numpy_dtype(mx_dtype))),
        hollow((*outer, rows // 8, columns // 4), np.uint8(127)),
    )


def _static_cast(array, dtype):
    """To and from a packed type, only the shape is right: the values are zeros."""
    array, dtype = np.asanyarray(array), numpy_dtype(dtype)
    if bool(dtype.names) == bool(array.dtype.names):
        return array.astype(dtype)
    last = math.ceil(array.shape[-1] / 4) if dtype.names else array.shape[-1] * 4
    return np.zeros((*array.shape[:-1], last), dtype)


def hollow_out_generators() -> None:
    # First, since the library imports the function by name.
    neuron_dtypes.static_cast = _static_cast
    from test.integration.nkilib.utils import tensor_generators

    for name, position in {**SAMPLERS, "rand": None, "randn": None}.items():
        setattr(np.random, name, _sampler(getattr(np.random, name), position))
    np.random.randint = _integers(np.random.randint)
    np.random.default_rng = _Generator
    torch.randn = lambda *size, generator=None, **kwargs: torch.zeros(*size, **kwargs)
    tensor_generators.generate_stabilized_mx_data = _mx_data
