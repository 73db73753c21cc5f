from standin import SETTINGS

from nki.framework.kernel import Kernel

__version__ = SETTINGS["nki"]


def jit(func=None, **options):
    return Kernel if func is None else Kernel(func)
