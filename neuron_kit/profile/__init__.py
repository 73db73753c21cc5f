"""Profiles, estimated or measured, and everything that reads them."""

from neuron_kit.profile.profile import ENGINES, Profile

__all__ = ["ENGINES", "Profile"]
