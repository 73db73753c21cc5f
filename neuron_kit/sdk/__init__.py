"""The Neuron SDK, on this machine or over SSH."""
