"""A stand-in for the part of NxD that loads weights."""
