"""TorchNeuron as PyTorch autoloads it, with the CPU in place of the device."""

import torch
from standin import record


def autoload():
    def neuron(graph, inputs):
        record("compile-graph")
        return graph.forward

    torch._dynamo.register_backend(neuron)
    move = torch.nn.Module.to

    def to(module, *args, **options):
        if args == ("neuron",):
            record("to-device")
            return module
        return move(module, *args, **options)

    torch.nn.Module.to = to
