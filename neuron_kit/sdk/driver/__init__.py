"""Compiles one kernel in the SDK's own interpreter, which need not have the kit installed.

It may import only what `neuron_kit.sdk.bundle` sends along with it.
"""
