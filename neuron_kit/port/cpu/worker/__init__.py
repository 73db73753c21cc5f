"""Runs in the interpreter that has NxD Inference, which need not have the kit.

Nothing here imports `neuron_kit`, and only tensors and plain values cross the boundary.
"""
