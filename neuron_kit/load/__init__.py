"""Read kernel files and load what a kernel needs, and no more. Standard library only."""
