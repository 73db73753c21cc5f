"""Run a port through the real NxD Inference on a CPU. Importing this does not import torch."""

from neuron_kit.port.cpu.environment import Nxdi, NxdiMissingError, find_nxdi
from neuron_kit.port.cpu.runner import Call, Entry, PortError, Recording, Runner

__all__ = [
    "Call",
    "Entry",
    "Nxdi",
    "NxdiMissingError",
    "PortError",
    "Recording",
    "Runner",
    "find_nxdi",
]
