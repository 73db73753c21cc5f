"""Upgrade kernels written for `neuronxcc.nki` or Beta 2, keeping the file's formatting."""
