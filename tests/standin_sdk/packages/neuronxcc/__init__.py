from standin import SETTINGS

__version__ = SETTINGS["neuronx_cc"]
