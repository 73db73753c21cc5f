"""Kiro specs: what every kind shares, and the plans for kernels."""
