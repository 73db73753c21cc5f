"""From a file on disk to a verdict on each of its kernels."""
