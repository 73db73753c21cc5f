"""Find a model's traits by watching it run, and prove them with a reference decoder."""

from neuron_kit.port.probe.detection import detect

__all__ = ["detect"]
