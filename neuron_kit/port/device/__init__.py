"""Compiling and running a port where the Neuron SDK is."""
