"""Two instructions work when a kernel runs. The rest do nothing."""

from nki import language
from nki.language import __getattr__  # noqa: F401


def dma_copy(dst=None, src=None, *_, **__):
    if language.live:
        dst[...] = src


def tensor_tensor(dst=None, data1=None, data2=None, op=None, *_, **__):
    if language.live:
        dst[...] = op(data1, data2)
