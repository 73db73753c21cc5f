"""`neuron-kit run`: unchanged user code, with its kernels simulated."""
