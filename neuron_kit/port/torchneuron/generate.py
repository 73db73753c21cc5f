"""Write a TorchNeuron port. Its code is the same for every model, which transformers defines."""

from __future__ import annotations

from pathlib import Path

from neuron_kit.port.folder import DRIVER, MODELING, Port, write_port
from neuron_kit.port.model import Model

_TEMPLATES = Path(__file__).parent / "templates"


def generate(model: Model, out: Path, force: bool = False) -> Port:
    port = Port(out, model.source, "StaticDecoder", backend="torchneuron", revision=model.revision)
    files = {name: (_TEMPLATES / f"{name}.txt").read_text("utf-8") for name in (MODELING, DRIVER)}
    return write_port(port, files, force)
